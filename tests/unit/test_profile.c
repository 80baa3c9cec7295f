/* Queries of a history in memory: selecting, merging, comparing and the text formats. */
#include "tests/store/windows.h"
#include "tests/unit/unit.h"

#define POD "/kubepods/burstable/pod11111111-2222-3333-4444-555555555555"
#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static struct history *new_history(void)
{
	struct history_options options = { .path = "", .retention_ns = DAY * NS_PER_SECOND };
	struct history *history;

	assert_int_equal(history_new(&options, &history, &(struct error){}), 0);
	return history;
}

static void add(struct history *history, struct window *window)
{
	history_add(history, window);
	window_unref(window);
}

static void add_simple(struct history *history, int64_t from, int64_t to, const char *stack,
		       int count)
{
	struct window *window = make_window(from, to);

	add_sample(window, stack, count);
	add(history, window);
}

static struct window *mixed_window(void)
{
	struct window *window = make_window(0, 10);

	add_sample(window, "parent", 1, .cgroup = "/a", .cpu = 1);
	add_sample(window, "child", 2, .cgroup = "/a/b", .pid = 20, .comm = "two");
	add_sample(window, "sibling", 3, .cgroup = "/ab");
	add_sample(window, "unit@b1;inner", 4, .cgroup = "/system.slice/db.service/sub");
	add_sample(window, "pod", 5, .cgroup = POD "/" CONTAINER);
	add_sample(window, "locked", 1, .cgroup = "/a", .reason = "lock");
	add_sample(window, "napping", 2, .cgroup = "/a/b", .reason = "sleep");
	return window;
}

UNIT_TEST(filters_select_samples)
{
	static const char *const cases[][2] = {
		{ "cgroup=/a", "child 2\nparent 1\n" },
		{ "cgroup=/a/", "child 2\nparent 1\n" },
		{ "cgroup=/", "child 2\nparent 1\npod 5\nsibling 3\nunit;inner 4\n" },
		{ "cgroup=/nothing", "" },
		{ "pid=20", "child 2\n" },
		{ "comm=two", "child 2\n" },
		{ "cpu=1", "parent 1\n" },
		{ "cpu=1&comm=two", "" },
		{ "unit=db.service", "unit;inner 4\n" },
		{ "pod_uid=11111111-2222-3333-4444-555555555555", "pod 5\n" },
		{ "container_id=" CONTAINER, "pod 5\n" },
		{ "container_id=0123456789ab", "pod 5\n" },
		{ "build_id=B1", "unit;inner 4\n" },
		{ "type=offcpu", "locked 1234567\nnapping 2469134\n" },
		{ "type=offcpu&reason=sleep", "napping 2469134\n" },
		{ "type=lock", "locked 1234567\n" },
		{ "type=lock&reason=sleep", "" },
		{ "type=wall&cgroup=/a/b", "child 20000000\nnapping 2469134\n" },
		{ "type=wall&cgroup=/a/b&group_by=reason",
		  "running;child 20000000\nsleep;napping 2469134\n" },
		{ "cgroup=/a&group_by=cgroup", "/a/b;child 2\n/a;parent 1\n" },
		{ "cgroup=/a&group_by=comm", "app;parent 1\ntwo;child 2\n" },
		{ "cpu=1&group_by=thread", "worker;parent 1\n" },
		{ "type=faults",
		  "EOPNOTSUPP: this host does not record type=faults: `cpulens doctor` says why" },
		{ "type=cache-misses", "EOPNOTSUPP: this host does not record type=cache-misses" },
		{ "type=heap",
		  "EINVAL: unknown type=heap: use cpu, offcpu, lock, wall, blame, host, wakeups, faults, alloc, inuse, memory or oom" },
	};
	AUTO(history_free) struct history *history = new_history();

	add(history, mixed_window());
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_answer(cases[i][1], history, "at=" TIME "&%s", AT(5), cases[i][0]);
}

UNIT_TEST(an_id_selects_what_its_link_describes)
{
	static const struct {
		struct profile_link link;
		const char *expected;
	} cases[] = {
		{ { .type = "cpu", .cgroup = "/a" }, "child 2\nparent 1\n" },
		{ { .type = "cpu", .cgroup = "/a", .own_tasks = true }, "parent 1\n" },
		{ { .type = "cpu", .cgroup = "/idle" }, "" },
		{ { .type = "cpu", .one_cpu = true, .cpu = 1 }, "parent 1\n" },
		{ { .type = "offcpu", .cgroup = "/", .reason = "sleep" }, "napping 2469134\n" },
		{ { .type = "cache-misses" }, "missing 30000000\n" },
	};
	AUTO(history_free) struct history *history = new_history();
	AUTO(window_unref) struct window *window = mixed_window();

	g_array_append_vals(window->types, &(struct window_type){ .name = "cache-misses" }, 1);
	add_sample(window, "missing", 3, .type = "cache-misses");
	history_add(history, window);
	add_simple(history, 10, 20, "later", 1);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct profile_id id = profile_id_of_window(window, &cases[i].link);

		assert_answer(cases[i].expected, history, "id=%s", id.text);
	}
	assert_answer_has("ENOENT", history, "id=AAAAAAAAAAAAAAAA");
}

UNIT_TEST(a_stall_is_shown_with_its_holder)
{
	AUTO(history_free) struct history *history = new_history();
	struct window *window = mixed_window();
	struct event stall = add_stall(window, "main;late", 300 * NS_PER_MS, "runqueue");
	struct profile_id id = profile_id_of_stall(&stall);

	add_stall(window, "main;other", 200 * NS_PER_MS, "lock");
	add(history, window);
	assert_answer("main;late 300000000\n", history, "id=%s", id.text);
	assert_answer("Thread worker (8) of app (pid 7) in /app waited 300 ms, until "
		      "2026-01-01T00:00:05.000Z. Reason: runqueue.\n"
		      "CPU 2 was held by hog (pid 9) in /batch.\n\n"
		      "  late  app.c:2\n  main  app.c:1\n",
		      history, "id=%s&format=top", id.text);
	stall.tid = 99;
	id = profile_id_of_stall(&stall);
	assert_answer_has("ENOENT: no wait with this id", history, "id=%s", id.text);
}

UNIT_TEST(a_stall_that_was_listed_early_is_kept)
{
	AUTO(history_free) struct history *history = new_history();
	AUTO(window_unref) struct window *partial = make_window(0, 4);
	struct event stall = add_stall(partial, "main;early", NS_PER_MS, "lock");
	struct profile_id id = profile_id_of_stall(&stall);

	assert_true(history_keep_events(history, partial));
	add(history, make_window(0, 10));
	assert_answer("main;early 1000000\n", history, "id=%s", id.text);
	assert_false(history_keep_events(history, partial));
}

UNIT_TEST(a_range_states_what_it_covers)
{
	AUTO(history_free) struct history *history = new_history();
	struct window *lossy = make_window(10, 20);

	g_array_index(lossy->types, struct window_type, 0).lost = 4;
	add_simple(history, 0, 10, "a", 1);
	add(history, lossy);
	add_simple(history, 40, 50, "b", 2);

	assert_answer("a 1\n", history, RANGE, AT(0), AT(10));
	assert_answer("", history, "at=" TIME, AT(10));
	assert_answer("a 1\nb 2\n", history, RANGE, AT(9), AT(41));
	assert_answer_has("Profile: cpu from 2026-01-01T00:00:00.000Z to 2026-01-01T00:00:50.000Z, "
			  "30 s recorded, 3 samples, 4 lost.\n"
			  "Gaps: 2026-01-01T00:00:20.000Z/2026-01-01T00:00:40.000Z.\n",
			  history, "from=0&format=top");
	assert_answer("ENOENT: nothing is kept for 2026-01-01T00:00:30.000Z: the history has a gap "
		      "from 2026-01-01T00:00:20.000Z to 2026-01-01T00:00:40.000Z",
		      history, "at=" TIME, AT(30));
}

static int64_t total_of(const char *folded)
{
	int64_t total = 0;

	for (const char *space = folded; (space = strchr(space + 1, ' '));)
		total += g_ascii_strtoll(space, NULL, 10);
	return total;
}

UNIT_TEST(merging_keeps_totals_and_a_range_minus_itself_is_empty)
{
	AUTO(history_free) struct history *history = new_history();
	int64_t expected = 0;

	for (int second = 0; second < 300; second += 10) {
		struct window *window = make_window(second, second + 10);

		add_noise(window, 200, 50);
		for (guint i = 0; i < window->samples->len; i++)
			expected += g_array_index(window->samples, struct sample, i).value;
		add(history, window);
	}

	g_autofree char *folded = ask(history, "from=0&type=wall");

	assert_int_equal(total_of(folded), expected);
	assert_answer("", history, "from=0&base_from=0&base_to=now&type=wall");
}

UNIT_TEST(versions_compare_by_name_with_the_base_scaled)
{
	AUTO(history_free) struct history *history = new_history();
	struct window *old = make_window(0, 20), *new = make_window(20, 30);

	add_stack(old, make_stack("main@b1;parse@b1", 0x100), 400, (struct whose){});
	add_stack(old, make_stack("main@b1;log@b1", 0x100), 200, (struct whose){});
	add_stack(old, make_stack("main@b1;serve@b1", 0x100), 1400, (struct whose){});
	add_stack(new, make_stack("main@b2;parse@b2", 0x900), 500, (struct whose){});
	add_stack(new, make_stack("main@b2;log@b2", 0x900), 110, (struct whose){});
	add_stack(new, make_stack("main@b2;serve@b2", 0x900), 390, (struct whose){});
	add(history, old);
	add(history, new);

	g_autofree char *diff =
		g_strdup_printf("at=" TIME "&base_from=0&base_to=" TIME, AT(25), AT(20));

	assert_answer("main;log 10\nmain;parse 300\nmain;serve -310\n", history, "%s", diff);
	assert_answer_has(" 70.0%   39.0%     -3.1s   serve\n", history, "%s&format=top", diff);
	assert_answer_has(" 10.0%   11.0%    +100ms~  log\n", history, "%s&format=top", diff);
	assert_answer("main;log 110\nmain;parse 500\nmain;serve 390\n", history,
		      "from=0&build_id=b2");
}

UNIT_TEST(a_function_does_not_fall_because_another_grew)
{
	AUTO(history_free) struct history *history = new_history();
	struct window *old = make_window(0, 20), *new = make_window(20, 30);

	add_sample(old, "steady", 1800);
	add_sample(old, "grown", 100);
	add_sample(old, "doubled", 100);
	add_sample(new, "steady", 902);
	add_sample(new, "grown", 998);
	add_sample(new, "doubled", 100);
	add(history, old);
	add(history, new);

	g_autofree char *diff =
		g_strdup_printf("at=" TIME "&base_from=0&base_to=" TIME, AT(25), AT(20));

	assert_answer_has("   base    self    change     base   total    change   function\n"
			  "   5.0%   49.9%    +9.48s     5.0%   49.9%    +9.48s   grown\n"
			  "   5.0%    5.0%    +500ms     5.0%    5.0%    +500ms   doubled\n"
			  "  90.0%   45.1%     +20ms~   90.0%   45.1%     +20ms~  steady\n",
			  history, "%s&format=top", diff);
	assert_answer_has("steady (9.02 s, 45.10%; in the base 9 s, 90.00%; change +20ms)</title>"
			  "<rect width=\"100%\" height=\"100%\" fill=\"hsl(6,4%,88%)\"/>",
			  history, "%s&format=svg", diff);
	assert_answer_has(">+9.48s</text>", history, "%s&format=svg", diff);
}

UNIT_TEST(top_does_not_trust_a_range_too_short_for_a_sample)
{
	AUTO(history_free) struct history *history = new_history();

	add_simple(history, 0, 100, "rare", 100);
	add(history, make_window(100, 101));
	assert_answer_has(" -10ms~  rare\n", history,
			  "at=" TIME "&base_from=0&base_to=" TIME "&format=top", AT(100), AT(100));
	assert_answer_has(" +1s~  rare\n", history,
			  "at=" TIME "&base_from=" TIME "&base_to=now&format=top", AT(0), AT(100));
}

UNIT_TEST(top_counts_recursion_once)
{
	AUTO(history_free) struct history *history = new_history();
	struct window *window = make_window(0, 10);

	add_sample(window, "main;walk;walk;walk", 75);
	add_sample(window, "main", 25);
	add(history, window);
	assert_answer_has("Total: 1 s.\n\n"
			  "      self   self%      total  total%  comm  function\n"
			  "    750 ms   75.0%     750 ms   75.0%  app   walk\n"
			  "    250 ms   25.0%        1 s  100.0%  app   main\n",
			  history, "from=0&format=top&group_by=comm");
}

UNIT_TEST(folded_expands_inlined_functions_and_tames_names)
{
	AUTO(history_free) struct history *history = new_history();
	struct window *window = make_window(0, 10);
	struct frame_line lines[] = { { .function = "[u8; 4]\n\033[2J" }, { .function = "outer" } };
	struct frame *frame = frame_new(FRAME_KIND_NATIVE, "/bin/app", "", 1, lines, 2);

	add_stack(window, stack_new(&frame, 1), 1, (struct whose){ .thread = "a;b\xff" });
	add(history, window);
	assert_answer("a:b\uFFFD;outer;[u8: 4]__[2J 1\n", history, "from=0&group_by=thread");
}

UNIT_TEST(folded_counts_follow_time_whatever_the_rate)
{
	AUTO(history_free) struct history *history = new_history();
	struct window *hurried = make_window(10, 20), *faster = make_window(20, 30);

	add_simple(history, 0, 10, "usual", 30);
	/* As under hz=, where the window keeps its period. */
	add_sample(hurried, "hurried", 300);
	g_array_index(hurried->samples, struct sample, 0).value /= 10;
	add(history, hurried);
	/* As after a restart with a higher frequency. */
	add_sample(faster, "usual", 60);
	g_array_index(faster->samples, struct sample, 0).value /= 2;
	g_array_index(faster->types, struct window_type, 0).period /= 2;
	add(history, faster);

	assert_answer("hurried 30\nusual 60\n", history, "from=0");
	assert_answer("usual 60\n", history, "at=" TIME, AT(25));
	assert_answer("", history, "at=" TIME "&base_from=0&base_to=" TIME, AT(25), AT(10));
}

static struct profile_answer *answer_within(struct history *history,
					    struct profile_request *request, uint32_t max_samples)
{
	struct profile_answer *answer;

	request->span = SPAN_ALL;
	request->max_samples = max_samples;
	assert_int_equal(query_profile(&(struct query_sources){ .history = history }, request,
				       &answer, &(struct error){}),
			 0);
	assert_true(answer->profile->samples.count <= max_samples);
	assert_int_equal(answer->profile->count, 100);
	return answer;
}

UNIT_TEST(too_many_stacks_cost_detail_first_and_never_the_total)
{
	AUTO(history_free) struct history *history = new_history();
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_PROFILE, 0);
	struct window *window = make_window(0, 10);

	for (int i = 0; i < 100; i++)
		add_stack(window, make_stack((char[]){ 'a' + i % 10, 0 }, i), 1, (struct whose){});
	add(history, window);

	AUTO(profile_answer_free)
	struct profile_answer *coarse = answer_within(history, request, 20);
	AUTO(profile_answer_free) struct profile_answer *cut = answer_within(history, request, 5);

	assert_true(coarse->coarsened);
	assert_int_equal(coarse->profile->omitted, 0);
	assert_int_equal(cut->profile->omitted, 60);
}

UNIT_TEST(a_reply_has_a_size_limit)
{
	AUTO(history_free) struct history *history = new_history();
	struct window *window = make_window(0, 10);
	g_autofree char *name = g_strnfill(1 << 16, 'x');
	AUTO(frame_unref) struct frame *frame = frame_new_marker(name);
	struct frame *frames[50];

	for (size_t depth = 1; depth <= G_N_ELEMENTS(frames); depth++) {
		for (size_t i = 0; i < depth; i++)
			frames[i] = frame_ref(frame);
		add_stack(window, stack_new(frames, depth), 1, (struct whose){});
	}
	add(history, window);
	assert_answer_has("EINVAL: as folded this profile is above the limit", history, "from=0");
}

static int64_t kept_seconds_after_two_hours(int n_samples, int n_functions)
{
	AUTO(history_free) struct history *history = new_history();

	for (int second = 0; second < 2 * HOUR; second += 10) {
		struct window *window = make_window(second, second + 10);

		add_noise(window, second < HOUR ? 0 : n_samples, n_functions);
		add(history, window);
	}

	struct span extent = history_extent(history);

	return (extent.to_ns - extent.from_ns) / NS_PER_SECOND;
}

UNIT_TEST(memory_is_bounded_by_time_and_by_bytes)
{
	assert_int_equal(kept_seconds_after_two_hours(200, 3000), HOUR);
	assert_in_range(kept_seconds_after_two_hours(200, 1000000), 60, HOUR - 60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(filters_select_samples),
		cmocka_unit_test(an_id_selects_what_its_link_describes),
		cmocka_unit_test(a_stall_is_shown_with_its_holder),
		cmocka_unit_test(a_stall_that_was_listed_early_is_kept),
		cmocka_unit_test(a_range_states_what_it_covers),
		cmocka_unit_test(merging_keeps_totals_and_a_range_minus_itself_is_empty),
		cmocka_unit_test(versions_compare_by_name_with_the_base_scaled),
		cmocka_unit_test(a_function_does_not_fall_because_another_grew),
		cmocka_unit_test(top_does_not_trust_a_range_too_short_for_a_sample),
		cmocka_unit_test(top_counts_recursion_once),
		cmocka_unit_test(folded_expands_inlined_functions_and_tames_names),
		cmocka_unit_test(folded_counts_follow_time_whatever_the_rate),
		cmocka_unit_test(too_many_stacks_cost_detail_first_and_never_the_total),
		cmocka_unit_test(a_reply_has_a_size_limit),
		cmocka_unit_test(memory_is_bounded_by_time_and_by_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
