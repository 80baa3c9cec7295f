/* The history on disk, with the time passed in. */
#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>

#include "tests/store/windows.h"
#include "tests/unit/unit.h"

#define MB (1 << 20)

struct fixture {
	char *path;
	struct history *history;
	GAsyncQueue *kept;
	int64_t retention, max_bytes;
	int n_noise; /* samples of new functions in each window */
};

static void restart(struct fixture *f)
{
	struct history_options options = { .path = f->path,
					   .retention_ns = f->retention * NS_PER_SECOND,
					   .retention_bytes = f->max_bytes,
					   .on_kept = push_kept,
					   .context = f->kept };

	history_free(f->history);
	assert_int_equal(history_new(&options, &f->history, &(struct error){}), 0);
}

static int set_up(void **state)
{
	struct fixture *f = *state = g_new(struct fixture, 1);

	/* In memory, since the syncs of hundreds of blocks would take most of the time. */
	*f = (struct fixture){ .path = g_mkdtemp(g_strdup("/dev/shm/cpulens-test-XXXXXX")),
			       .kept = g_async_queue_new(),
			       .retention = 30 * DAY,
			       .max_bytes = 1024 * MB };
	restart(f);
	return 0;
}

/* The writer may notice meanwhile, and then SQLite removes its log itself. */
static int remove_entry(const char *path, const struct stat *stat G_GNUC_UNUSED,
			int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
	return remove(path) < 0 && errno != ENOENT;
}

static void remove_store(const struct fixture *f)
{
	assert_int_equal(nftw(f->path, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static int tear_down(void **state)
{
	g_autofree struct fixture *f = *state;

	history_free(f->history);
	remove_store(f);
	g_async_queue_unref(f->kept);
	g_free(f->path);
	return 0;
}

#define STORE_TEST(name)                            \
	static void name##_body(struct fixture *f); \
	static void name(void **state)              \
	{                                           \
		name##_body(*state);                \
	}                                           \
	static void name##_body(struct fixture *f)

static void add(struct fixture *f, struct window *window)
{
	history_add(f->history, window);
	window_unref(window);
	g_async_queue_pop(f->kept);
}

/* Each window has one sample of `name`. */
static void record(struct fixture *f, int64_t from, int64_t to, int64_t length, const char *name)
{
	for (int64_t second = from; second < to; second += length) {
		struct window *window = make_window(second, second + length);

		add_sample(window, name, 1, .cgroup = "/marker");
		add_noise(window, f->n_noise, 1000000);
		add(f, window);
	}
}

static void fire_alert(struct fixture *f, int64_t second)
{
	g_autofree char *start = clock_format(time_ns(second));
	g_autofree char *body = g_strdup_printf(
		"{\"alerts\": [{\"status\": \"firing\", \"labels\": {}, \"startsAt\": \"%s\"}]}",
		start);

	assert_int_equal(history_receive_alerts(f->history, body, strlen(body), &(struct error){}),
			 0);
}

#define assert_markers(expected, from, to) \
	assert_answer(expected, f->history, RANGE "&cgroup=/marker", AT(from), AT(to))
#define assert_gone(second) assert_answer_has("ENOENT", f->history, "at=" TIME, AT(second))

/* Any mixture of fine and coarse windows, and of disk and memory, gives what memory alone does. */
STORE_TEST(every_range_reads_as_it_does_from_memory)
{
	struct history_options options = { .path = "", .retention_ns = DAY * NS_PER_SECOND };
	AUTO(history_free) struct history *memory = NULL;
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	const int64_t first = 1000, last = first + HOUR;

	assert_int_equal(history_new(&options, &memory, &(struct error){}), 0);
	for (int64_t second = first; second < last; second += 25) {
		struct window *window = make_window(second, second + 25);

		add_noise(window, 30, 40);
		g_array_index(window->types, struct window_type, 1).lost = second % 3;
		history_add(memory, window);
		add(f, window);
	}
	for (int i = 0; i < 60; i++) {
		int64_t from = g_rand_int_range(rand, first - 300, last);
		g_autofree char *query = g_strdup_printf(
			RANGE "&%s", AT(from), AT(from + g_rand_int_range(rand, 1, HOUR)),
			(const char *[]){ "cpu=2", "type=wall", "type=offcpu&format=top" }[i % 3]);
		g_autofree char *expected = ask(memory, "%s", query);

		assert_answer(expected, f->history, "%s", query);
		if (i == 30)
			restart(f);
	}
}

/* Tables of many rows, ids above 16 bits, and a name that is longer than a row. */
STORE_TEST(a_large_dictionary_reads_as_it_does_from_memory)
{
	struct history_options options = { .path = "", .retention_ns = DAY * NS_PER_SECOND };
	AUTO(history_free) struct history *memory = NULL;
	g_autofree char *long_name = g_strnfill(20000, 'x');
	struct window *window = make_window(0, 10);

	assert_int_equal(history_new(&options, &memory, &(struct error){}), 0);
	add_sample(window, long_name, 1, .cgroup = "/marker");
	add_noise(window, 3000, 1000000);

	struct stack *stack = g_array_index(window->samples, struct sample, 0).stack;

	for (uint32_t cpu = 0; cpu < 2; cpu++)
		for (uint32_t pid = 10; pid < 70000; pid++)
			add_stack(window, stack_ref(stack), 1 + cpu,
				  (struct whose){ .pid = pid, .cpu = cpu });
	history_add(memory, window);
	add(f, window);
	restart(f);
	for (int i = 0; i < 2; i++) {
		const char *query =
			(const char *[]){ "from=0&type=wall", "from=0&pid=69999&cpu=1" }[i];
		g_autofree char *expected = ask(memory, "%s", query);

		assert_non_null(strstr(expected, long_name));
		assert_answer(expected, f->history, "%s", query);
	}
}

struct steps {
	GString *text;
	uint64_t count;
};

static void note_window(void *context, const struct profile *profile, struct span span)
{
	struct steps *steps = context;

	g_string_append_printf(steps->text, TIME ":%" G_GUINT64_FORMAT " ",
			       span.from_ns / NS_PER_SECOND - T0, profile->count - steps->count);
	steps->count = profile->count;
}

STORE_TEST(a_timeline_gets_the_coarsest_windows_that_fit_its_steps)
{
	struct selection selection = { .type = wall_type };
	AUTO(profile_free)
	struct profile *profile = profile_new(
		&(struct profile_options){ &selection, DETAIL_NONE, .max_samples = 10 });
	g_autoptr(GString) text = g_string_new(NULL);

	record(f, 0, HOUR + 300, 300, "work");
	restart(f);
	profile->watcher = (struct profile_watcher){ 1200 * NS_PER_SECOND, note_window,
						     .context = &(struct steps){ .text = text } };
	history_read(f->history, &(struct history_read){ .span = SPAN_ALL, .profile = profile });
	assert_string_equal(text->str, "0:2 600:2 1200:2 1800:2 2400:2 3000:2 3600:1 ");
}

STORE_TEST(stacks_and_stalls_come_back_whole)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct event stall = add_stall(window, "main@b1;late", 300 * NS_PER_MS, "runqueue");
	struct selection waits = { .type = offcpu_type };
	AUTO(event_list_free) struct event_list *list = event_list_new(&waits, SPAN_ALL, 1);

	add_stall(window, "main;shorter", 200 * NS_PER_MS, "lock");
	add(f, window_ref(window));
	restart(f);
	history_read(f->history, &(struct history_read){ .span = SPAN_ALL, .events = list });

	const struct event *read = (void *)list->events->data;

	assert_int_equal(list->events->len, 1);
	assert_int_equal(event_compare(read, &stall), 0);
	assert_true(stack_equal(read->stack, stall.stack));
	assert_true(labels_equal(read->labels, stall.labels));
	assert_true(labels_equal(event_find_cause(read, RELATION_HELD_CPU),
				 event_find_cause(&stall, RELATION_HELD_CPU)));
}

static GArray *one_sample(const char *folded, struct whose whose)
{
	struct sample sample = make_sample(make_stack(folded, 0), 3, whose);

	return g_array_append_val(samples_new(), sample);
}

static void assert_same_event(const struct event *a, const struct event *b)
{
	assert_int_equal(event_compare(a, b), 0);
	assert_int_equal(a->cpu, b->cpu);
	assert_int_equal(a->count, b->count);
	assert_true(labels_equal(a->labels, b->labels));
	assert_true(a->stack ? stack_equal(a->stack, b->stack) : !b->stack);
	assert_int_equal(a->samples->len, b->samples->len);

	const struct sample *x = (void *)a->samples->data, *y = (void *)b->samples->data;

	assert_string_equal(x->type, y->type);
	assert_true(labels_equal(x->labels, y->labels) && stack_equal(x->stack, y->stack));
	assert_true(x->count == y->count && x->value == y->value && x->cpu == y->cpu);
}

STORE_TEST(an_event_keeps_its_samples_and_its_chain_of_causes)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	AUTO(event_list_free) struct event_list *list = event_list_new(NULL, SPAN_ALL, 1);

	add_stall(window, "main;checkout", 800 * NS_PER_MS, "lock");

	struct event *stall = (void *)window->events->data;

	stall->count = 19;
	stall->samples = one_sample("main;checkout;spin", (struct whose){ .cpu = 1 });
	event_add_cause(stall, LABELS_NEW({ LABEL_RELATION, "held_lock" }, { LABEL_PID, "7" }));
	event_add_cause(stall, LABELS_NEW({ LABEL_RELATION, "replied" }, { "peer", "[::1]:5432" }));

	struct event *causes = (void *)stall->causes->data;

	causes[0].tid = 11;
	causes[0].stack = make_stack("main;flush", 0);
	causes[0].samples = one_sample("main;flush;recv", (struct whose){ .reason = "io" });
	/* This one ended before the stall began. */
	causes[1].end_ns -= NS_PER_SECOND;
	causes[1].duration_ns = 5;
	causes[1].samples = one_sample("backend;fsync", (struct whose){ .reason = "disk" });
	add(f, window_ref(window));
	restart(f);
	history_read(f->history, &(struct history_read){ .span = SPAN_ALL, .events = list });

	const struct event *read = (void *)list->events->data;

	assert_same_event(read, stall);
	assert_int_equal(read->causes->len, 2);
	for (guint i = 0; i < 2; i++)
		assert_same_event(&g_array_index(read->causes, struct event, i), &causes[i]);
}

STORE_TEST(any_type_label_and_kind_of_frame_can_be_stored_selected_and_grouped)
{
	struct window *window = make_window(0, 10);
	struct frame *frame =
		frame_new("lua", "/bin/app", "", 0, &(struct frame_line){ .function = "f" }, 1);
	struct selection selection = { .type.name = "new_type" };
	struct profile_options options = { &selection, DETAIL_STACKS,
					   (const char *[]){ "route", NULL }, .max_samples = 9 };

	g_array_append_val(window->types, (struct window_type){ .name = "new_type" });
	add_stack(window, stack_new(&frame, 1), 2,
		  (struct whose){ .type = "new_type", .other = { "route", "/cart" } });
	add_sample(window, "g", 1, .type = "new_type", .other = { "route", "/pay" });
	add_sample(window, "g", 1, .type = "new_type");
	add_sample(window, "g", 1, .other = { "route", "/cart" });
	add(f, window);
	restart(f);
	selection_add_filter(
		&selection,
		(struct label_filter){ .name = "route", .key = "route", .wanted = "/cart" });

	AUTO(profile_free) struct profile *profile = profile_new(&options);

	history_read(f->history, &(struct history_read){ .span = SPAN_ALL, .profile = profile });
	assert_int_equal(profile->samples.count, 1);
	assert_int_equal(profile->count, 2);
	assert_string_equal(profile_group(profile, profile_sample(profile, 1).labels_number, 0),
			    "/cart");
	assert_string_equal(profile_frame(profile, profile_sample(profile, 1).node)->kind, "lua");
}

STORE_TEST(old_windows_turn_coarse_and_their_ids_still_resolve)
{
	struct window *window = make_window(600, 610);
	struct event stall = add_stall(window, "main;stuck", 300 * NS_PER_MS, "lock");
	struct profile_id stall_id = profile_id_of_stall(&stall);
	struct profile_id id =
		profile_id_of_window(window, &(struct profile_link){ .cgroup = "/marker" });

	record(f, 0, 600, 60, "before");
	add(f, window);
	record(f, 610, 700, 10, "after");
	assert_answer("", f->history, "id=%s", id.text);

	/* After a restart, the last ten minutes of that block have no coarse window yet. */
	restart(f);
	record(f, HOUR, 8 * DAY + HOUR, DAY, "later");
	assert_answer("after 9\n", f->history, "id=%s", id.text);
	assert_answer("main;stuck 300000000\n", f->history, "id=%s", stall_id.text);
	assert_markers("before 10\n", 100, 110);
	assert_markers("after 9\nbefore 10\n", 0, HOUR);
}

STORE_TEST(time_expires_all_but_what_an_alert_pins)
{
	f->retention = 2 * DAY;
	restart(f);
	record(f, 0, HOUR, 300, "quiet");
	record(f, HOUR, 2 * HOUR, 300, "trouble");
	fire_alert(f, HOUR + 1200);
	restart(f);
	record(f, 2 * HOUR, 4 * DAY + 2 * HOUR, DAY / 2, "later");

	assert_markers("quiet 10\ntrouble 6\n", 0, DAY);
	assert_markers("trouble 1\n", HOUR, HOUR + 1);
	assert_gone(0);
	assert_gone(HOUR + 1800);
	assert_markers("later 5\n", 2 * HOUR, 5 * DAY);

	/* Newer alerts push it out of the list, and its pin stays, also after a restart. */
	for (int i = 0; i < 200; i++)
		fire_alert(f, 10 * DAY + i * HOUR);
	restart(f);
	record(f, 4 * DAY + 2 * HOUR, 4 * DAY + 3 * HOUR, HOUR, "last");
	assert_markers("trouble 1\n", HOUR, HOUR + 1);
}

STORE_TEST(the_size_cap_takes_the_oldest_and_spares_pins)
{
	f->max_bytes = 2 * MB;
	f->n_noise = 250;
	restart(f);
	fire_alert(f, 2 * HOUR);
	record(f, 0, 4 * DAY, 600, "sample");

	assert_in_range(history_get_stats(f->history).disk_bytes, MB, 2 * MB);
	assert_int_equal(history_get_stats(f->history).write_errors, 0);
	assert_markers("sample 8\n", 0, DAY);
	assert_markers("sample 72\n", 4 * DAY - 12 * HOUR, 4 * DAY);
}

STORE_TEST(a_window_above_the_cap_does_not_cost_the_history)
{
	f->max_bytes = MB;
	restart(f);
	record(f, 0, 100, 10, "before");
	f->n_noise = 50000;
	record(f, 100, 110, 10, "huge");
	f->n_noise = 0;
	record(f, 110, 120, 10, "after");
	restart(f);
	assert_markers("after 1\nbefore 10\n", 0, 120);
}

STORE_TEST(names_with_one_hash_stay_apart)
{
	static const char *const twins[] = { "7mohtcOFVz", "c1E51sSEyx" };

	assert_int_equal(text_hash(twins[0]), text_hash(twins[1]));
	for (int i = 0; i < 2; i++) {
		struct window *window = make_window(10 * i, 10 * i + 10);

		add_sample(window, twins[i], 1 + i);
		add_sample(window, "main", 3 + i, .comm = twins[i]);
		add(f, window);
	}
	restart(f);
	assert_answer("7mohtcOFVz;main 3\napp;7mohtcOFVz 1\napp;c1E51sSEyx 2\nc1E51sSEyx;main 4\n",
		      f->history, "from=0&group_by=comm");
}

/* The writer keeps its names to compare them, so their size must end a block. */
STORE_TEST(long_names_end_a_block)
{
	g_autofree char *blocks = g_build_filename(f->path, "*.db", NULL);
	glob_t found;

	for (int i = 0; i < 20; i++) {
		g_autofree char *name = g_strnfill(MB, 'a' + i);

		record(f, i, i + 1, 1, name);
	}
	assert_int_equal(glob(blocks, 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 3);
	globfree(&found);
}

STORE_TEST(a_step_back_overwrites_nothing)
{
	record(f, 0, 100, 10, "first");
	record(f, 50, 150, 10, "second");
	for (int i = 0; i < 2; i++) {
		assert_markers("first 10\nsecond 10\n", 0, 150);
		assert_markers("first 1\nsecond 1\n", 70, 71);
		assert_answer_has("recorded twice", f->history, "from=0&format=top");
		restart(f);
	}
}

STORE_TEST(a_wild_jump_expires_nothing)
{
	record(f, 0, 100, 10, "before");
	record(f, 20000 * DAY, 20000 * DAY + 100, 10, "wild");
	restart(f);
	record(f, 200, 300, 10, "after");
	restart(f);
	assert_markers("after 10\nbefore 10\nwild 10\n", 0, 30000 * DAY);
}

STORE_TEST(a_deleted_directory_is_made_again)
{
	record(f, 0, 20, 10, "before");
	remove_store(f);
	record(f, 20, 40, 10, "after");
	restart(f);
	assert_markers("after 2\n", 0, 40);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(every_range_reads_as_it_does_from_memory, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_large_dictionary_reads_as_it_does_from_memory,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			a_timeline_gets_the_coarsest_windows_that_fit_its_steps, set_up, tear_down),
		cmocka_unit_test_setup_teardown(stacks_and_stalls_come_back_whole, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(an_event_keeps_its_samples_and_its_chain_of_causes,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			any_type_label_and_kind_of_frame_can_be_stored_selected_and_grouped, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(old_windows_turn_coarse_and_their_ids_still_resolve,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(time_expires_all_but_what_an_alert_pins, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_size_cap_takes_the_oldest_and_spares_pins,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_window_above_the_cap_does_not_cost_the_history,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(names_with_one_hash_stay_apart, set_up, tear_down),
		cmocka_unit_test_setup_teardown(long_names_end_a_block, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_step_back_overwrites_nothing, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_wild_jump_expires_nothing, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_deleted_directory_is_made_again, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
