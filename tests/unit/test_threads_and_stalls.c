/* Selecting and grouping by thread, function and idleness, and what is said of a stall. */
#include "exporter/formats/stall_list.h"
#include "tests/store/windows.h"
#include "tests/unit/unit.h"

#define IDLE .other = { LABEL_IDLE, LABEL_TRUE }

static struct history *new_history(void)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct frame_line lines[] = { { .function = "inlined" }, { .function = "outer" } };
	struct frame *frame = frame_new(FRAME_KIND_NATIVE, "/bin/app", "b2", 1, lines, 2);

	add_sample(window, "main@b1;parse", 1, .tid = 11);
	add_sample(window, "main;parse_more", 2, .tid = 12);
	add_sample(window, "flush", 4, .tid = 13, .thread = "flusher-of-pric");
	add_stack(window, stack_new(&frame, 1), 8, (struct whose){ .tid = 11, .comm = "other" });
	add_sample(window, "main;next", 1, .tid = 11, .reason = "poll", IDLE);
	add_sample(window, "main;update", 2, .tid = 12, .reason = "lock",
		   .other = { LABEL_DETAIL, "row lock" });
	return history_of(window);
}

UNIT_TEST(samples_are_selected)
{
	AUTO(history_free) struct history *history = new_history();
	static const char *const cases[][2] = {
		{ "tid=11", "main;parse 1\nouter;inlined 8\n" },
		{ "tid=1", "" },
		{ "thread=flusher-of-prices", "flush 4\n" },
		{ "thread=worker&tid=12", "main;parse_more 2\n" },
		{ "function=arse", "main;parse 1\nmain;parse_more 2\n" },
		{ "function=^parse$|^flush", "flush 4\nmain;parse 1\n" },
		{ "function=^main$", "main;parse 1\nmain;parse_more 2\n" },
		{ "function=inlined", "outer;inlined 8\n" },
		{ "function=(?i)OUTER", "outer;inlined 8\n" },
		{ "function=parse&build_id=b1", "main;parse 1\n" },
		{ "function=parse&build_id=b2", "" },
		{ "type=offcpu", "main;next 1234567\nmain;update 2469134\n" },
		{ "type=offcpu&idle=include", "main;next 1234567\nmain;update 2469134\n" },
		{ "type=offcpu&idle=exclude", "main;update 2469134\n" },
		{ "type=wall&idle=only", "main;next 1234567\n" },
		{ "type=wall&idle=exclude&tid=11&comm=app", "main;parse 10000000\n" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_answer(cases[i][1], history, "from=0&%s", cases[i][0]);
}

UNIT_TEST(each_key_of_a_grouping_is_a_root_or_a_column)
{
	AUTO(history_free) struct history *history = new_history();

	assert_answer("11;poll;[none];main;next 1234567\n", history,
		      "from=0&type=offcpu&idle=only&group_by=tid,reason,detail");
	assert_answer("row lock;12;main;update 2469134\n", history,
		      "from=0&type=lock&group_by=detail, tid");
	assert_answer_has("total%  comm   tid  function\n"
			  "     80 ms   88.9%      80 ms   88.9%  other  11   inlined\n"
			  "     10 ms   11.1%      10 ms   11.1%  app    11   parse\n",
			  history, "from=0&tid=11&format=top&group_by=comm,tid");
	assert_answer_has(
		"{\"level\":1,\"value\":40000000,\"self\":0,\"label\":\"app\"},"
		"{\"level\":2,\"value\":40000000,\"self\":0,\"label\":\"13\"},{\"level\":3",
		history, "from=0&tid=13&format=json&group_by=comm,tid");
}

/* Otherwise type=alloc with thread= would put its probes on no process. */
UNIT_TEST(a_process_passes_the_filters_on_its_threads)
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_PROFILE, time_ns(0));
	AUTO(labels_unref) struct labels *process = LABELS_NEW({ LABEL_PID, "7" });
	AUTO(labels_unref) struct labels *other = LABELS_NEW({ LABEL_PID, "8" });
	char query[] = "pid=7&thread=worker&tid=9";

	assert_int_equal(parse_request(request, query, &(struct error){}), 0);
	assert_true(selection_has_process(&request->selection, process));
	assert_false(selection_has_process(&request->selection, other));
}

/* Returns the reply, or the error's message. */
static char *ask_stalls(struct history *history, const char *filter)
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_STALLS, time_ns(DAY));
	AUTO(event_list_free) struct event_list *list = NULL;
	g_autofree char *query = g_strdup(filter);
	struct error err;

	if (parse_request(request, query, &err) < 0 ||
	    query_stalls(&(struct query_sources){ .history = history }, request, &list, &err) < 0)
		return g_strdup(err.message);

	g_autoptr(GBytes) json = stall_list_json(list, "http://host");

	return g_strndup(g_bytes_get_data(json, NULL), g_bytes_get_size(json));
}

static void assert_stalls_have(const char *part, struct history *history, const char *filter)
{
	g_autofree char *reply = ask_stalls(history, filter);

	if (!strstr(reply, part))
		fail_msg("%s: no %s in: %s", filter, part, reply);
}

UNIT_TEST(a_costly_pattern_is_refused_and_never_half_answered)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	g_autofree char *name = g_strdup_printf("%01000d!", 0);
	g_autofree char *too_long = g_strnfill(FUNCTION_FILTER_MAX_BYTES + 1, 'a');

	add_sample(window, name, 1);
	add_stall(window, name, NS_PER_SECOND, "lock");

	AUTO(history_free) struct history *history = history_of(window);

	assert_answer_has("EINVAL: function= takes too much", history, "from=0&function=^(0+)+$");
	assert_stalls_have("function= takes too much", history, "function=^(0+)+$");
	assert_answer_has("at most 256 bytes", history, "from=0&function=%s", too_long);
	assert_answer_has("0! 1\n", history, "from=0&function=.*0.*!");
	assert_answer_has("0! 1\n", history, "from=0&function=0{3}!$");
	assert_answer("", history, "from=0&function=^0{1,900}!");
}

static struct event *last_stall(const struct window *window)
{
	return &g_array_index(window->events, struct event, window->events->len - 1);
}

static void add_labelled_stall(struct window *window, const char *folded, const char *reason,
			       const char *detail, uint32_t count)
{
	add_stall(window, folded, (300 + window->events->len) * NS_PER_MS, reason);

	struct event *stall = last_stall(window);

	labels_unref(stall->labels);
	stall->labels =
		LABELS_NEW({ LABEL_CGROUP, "/app" }, { LABEL_COMM, "app" }, { LABEL_PID, "7" },
			   { LABEL_THREAD, "loop" }, { LABEL_REASON, reason },
			   { LABEL_DETAIL, detail }, { LABEL_FUNCTION, "serve" });
	stall->count = count;
}

static void add_turn_sample(struct window *window, const char *folded, uint64_t count)
{
	struct event *stall = last_stall(window);
	struct sample sample =
		make_sample(make_stack(folded, 0), count, (struct whose){ .tid = stall->tid });

	stall->samples = stall->samples ?: samples_new();
	g_array_append_val(stall->samples, sample);
}

/* The tids are 8 to 12. The first stall is as a released history has it. */
static struct window *window_of_stalls(void)
{
	struct window *window = make_window(0, 10);

	add_stall(window, "main;old", 200 * NS_PER_MS, "disk");
	add_labelled_stall(window, "main;serve;wait", "lock", "row lock", 20);
	add_labelled_stall(window, "main;serve", "busy", NULL, 3);
	add_turn_sample(window, "main;serve;scan", 25);
	add_turn_sample(window, "main;serve;reply", 5);
	add_labelled_stall(window, "main;serve;sort", "busy", NULL, 1);
	add_turn_sample(window, "main;serve;sort", 2);
	add_labelled_stall(window, "main", "busy", NULL, 1);
	g_clear_pointer(&last_stall(window)->stack, stack_unref);
	return window;
}

UNIT_TEST(stalls_are_selected_and_listed_with_what_is_known)
{
	AUTO(window_unref) struct window *window = window_of_stalls();
	AUTO(history_free) struct history *history = history_of(window);
	static const struct {
		const char *filter;
		guint count;
	} cases[] = {
		{ "tid=8", 1 },		{ "tid=7", 0 },		{ "thread=loop", 4 },
		{ "reason=busy", 3 },	{ "idle=exclude", 5 },	{ "idle=only", 0 },
		{ "function=^old", 1 }, { "function=scan", 1 }, { "function=serve", 3 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *reply = ask_stalls(history, cases[i].filter);
		g_auto(GStrv) parts = g_strsplit(reply, "{\"id\"", -1);

		if (reply[0] != '{' || g_strv_length(parts) != cases[i].count + 1)
			fail_msg("%s: %s", cases[i].filter, reply);
	}
	assert_stalls_have("\"reason\":\"disk\",\"cgroup\"", history, "tid=8");
	assert_stalls_have("\"detail\":\"row lock\",\"function\":\"serve\",\"count\":20,", history,
			   "tid=9");
	assert_stalls_have("\"reason\":\"busy\",\"function\":\"serve\",\"count\":3,", history,
			   "tid=10");
}

UNIT_TEST(a_stall_tells_its_story_and_a_turn_gives_its_samples)
{
	AUTO(window_unref) struct window *window = window_of_stalls();
	AUTO(history_free) struct history *history = history_of(window);
	struct profile_id ids[5];

	for (size_t i = 0; i < G_N_ELEMENTS(ids); i++)
		ids[i] = profile_id_of_stall(&g_array_index(window->events, struct event, i));
	assert_answer("8;main;old 200000000\n", history, "id=%s&idle=exclude&group_by=tid",
		      ids[0].text);
	assert_answer_has("Reason: lock (row lock).\nFunction: serve.\n"
			  "It is one of 20 like waits in its window.\n\n  wait",
			  history, "id=%s&format=top", ids[1].text);

	assert_answer("main;serve;reply 5\nmain;serve;scan 25\n", history, "id=%s", ids[2].text);
	assert_answer_has("in /app ran one turn for 302 ms", history, "id=%s&format=top",
			  ids[2].text);
	assert_answer_has("3 like turns in its window.\nThis profile is the turn's 30 samples.\n"
			  "Total: 300 ms.",
			  history, "id=%s&format=top", ids[2].text);
	assert_answer_has("\"value\":250000000,\"self\":250000000,\"label\":\"scan\"", history,
			  "id=%s&format=json", ids[2].text);
	assert_answer_has("scan", history, "id=%s&format=svg", ids[2].text);
	assert_answer_has("Function: serve.\nThis profile rests on only 2 samples", history,
			  "id=%s&format=top", ids[3].text);

	assert_answer("", history, "id=%s", ids[4].text);
	assert_answer_has("No sample fell in this turn", history, "id=%s&format=top", ids[4].text);
	assert_answer_has("No sample fell in this turn", history, "id=%s&format=svg", ids[4].text);
}

#define N_THREADS 20000

static void assert_fits(struct history *history, const char *parameters, enum detail detail,
			uint32_t n_samples)
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_PROFILE, time_ns(DAY));
	AUTO(profile_answer_free) struct profile_answer *answer = NULL;
	g_autofree char *query = g_strconcat("from=0&type=offcpu", parameters, NULL);
	struct error err;

	assert_int_equal(parse_request(request, query, &err), 0);
	assert_int_equal(query_profile(&(struct query_sources){ .history = history }, request,
				       &answer, &err),
			 0);

	g_auto(GStrv) notes = profile_answer_notes(answer);

	assert_int_equal(answer->profile->options.detail, detail);
	assert_int_equal(answer->profile->omitted, 0);
	assert_int_equal(answer->profile->samples.count, n_samples);
	assert_int_equal(answer->profile->count, strstr(parameters, "tid=") ? 6 : 6 * N_THREADS);
	assert_int_equal(answer->coarsened, detail == DETAIL_FUNCTIONS);
	assert_int_equal(notes[1] && strstr(notes[1], "tid is left out"), detail == DETAIL_LINES);
}

UNIT_TEST(many_threads_cost_their_ids_before_their_lines)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	static const char *const reasons[] = { "lock", "poll", "runqueue" };

	for (uint64_t i = 0; i < 6; i++) {
		AUTO(stack_unref) struct stack *stack = make_stack("main;wait", i * 100);

		for (uint32_t tid = 1; tid <= N_THREADS; tid++)
			add_stack(window, stack_ref(stack), 1,
				  (struct whose){ .tid = tid, .reason = reasons[i % 3] });
	}

	AUTO(history_free) struct history *history = history_of(window);

	assert_fits(history, "", DETAIL_LINES, 6);
	assert_fits(history, "&tid=77", DETAIL_FULL, 6);
	assert_fits(history, "&group_by=tid", DETAIL_FUNCTIONS, 3 * N_THREADS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_are_selected),
		cmocka_unit_test(each_key_of_a_grouping_is_a_root_or_a_column),
		cmocka_unit_test(a_process_passes_the_filters_on_its_threads),
		cmocka_unit_test(a_costly_pattern_is_refused_and_never_half_answered),
		cmocka_unit_test(stalls_are_selected_and_listed_with_what_is_known),
		cmocka_unit_test(a_stall_tells_its_story_and_a_turn_gives_its_samples),
		cmocka_unit_test(many_threads_cost_their_ids_before_their_lines),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
