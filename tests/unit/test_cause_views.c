/* How a stall's causes are listed, shown as profiles, and told. */
#include "exporter/formats/stall_list.h"
#include "tests/store/causes.h"
#include "tests/unit/unit.h"

#define VICTIM SHOP, .thread = "checkout", .tid = 11, .stack = "main;wait"
#define HELPER SHOP, .thread = "helper", .tid = 12, .ms = 90

static char *list_stalls(struct history *history, const char *parameters)
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_STALLS, time_ns(DAY));
	AUTO(event_list_free) struct event_list *list = NULL;
	g_autofree char *query = g_strdup(parameters);
	struct error err;

	assert_int_equal(parse_request(request, query, &err), 0);
	assert_int_equal(
		query_stalls(&(struct query_sources){ .history = history }, request, &list, &err),
		0);
	for (guint i = 0; i < list->events->len; i++) {
		const struct event *stall = &g_array_index(list->events, struct event, i);

		for (unsigned int j = 0; j < event_n_causes(stall); j++) {
			const struct event *cause = event_cause(stall, j);

			assert_null(cause->stack);
			for (guint k = 0; cause->samples && k < cause->samples->len; k++)
				assert_null(g_array_index(cause->samples, struct sample, k).stack);
		}
	}

	g_autoptr(GBytes) json = stall_list_json(list, "");

	return g_strndup(g_bytes_get_data(json, NULL), g_bytes_get_size(json));
}

static int count_of(const char *part, const char *text)
{
	g_auto(GStrv) pieces = g_strsplit(text, part, -1);

	return g_strv_length(pieces) - 1;
}

UNIT_TEST(the_list_has_what_is_known_of_each_cause)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	const struct event *stall = add_chain(window);
	struct profile_id first = profile_id_of_cause(stall, 0);
	struct profile_id second = profile_id_of_cause(stall, 1);
	AUTO(history_free) struct history *history = history_of(window);
	g_autofree char *list = list_stalls(history, "");
	g_autofree char *expected = g_strdup_printf(
		"'cause':[{'relation':'held_lock','seconds':0.8,'end':'2026-01-01T00:00:09.999Z',"
		"'cgroup':'/shop/api','comm':'shop','thread':'flusher','reason':'io',"
		"'function':'flush_prices','pid':7,'tid':12,'samples':2,'id':'%s',"
		"'profile':'/profile?id=%s'},"
		"{'relation':'replied','seconds':0.7,'end':'2026-01-01T00:00:09.969Z',"
		"'cgroup':'/shop/db','comm':'postgres','thread':'postgres','reason':'disk',"
		"'detail':'fsync','function':'XLogFlush','device':'vda','pid':4242,'tid':4242,"
		"'samples':2,'id':'%s','profile':'/profile?id=%s'},"
		"{'relation':'wrote_to_disk','end':'2026-01-01T00:00:09.999Z','cgroup':'/backup',"
		"'device':'vda','bytes':6442450944}]}]}\n",
		first.text, first.text, second.text, second.text);

	assert_string_equal(strstr(list, "\"cause\""), g_strdelimit(expected, "'", '"'));
}

UNIT_TEST(only_a_first_cause_is_the_holder_and_eight_are_shown)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct event *stall = add_wait(window, VICTIM, .reason = "lock", .ms = 100);

	add_cause(stall, .relation = RELATION_HELD_LOCK, HELPER, .reason = "runqueue");
	for (int i = 0; i < 9; i++)
		add_cause(stall, .relation = RELATION_HELD_CPU, .comm = "hog", .pid = 30 + i);

	AUTO(history_free) struct history *history = history_of(window);
	g_autofree char *list = list_stalls(history, "");

	assert_int_equal(count_of("holder", list), 0);
	assert_int_equal(count_of("relation", list), 8);
	assert_answer_has("\nhelper waited for a CPU held by hog (pid 30).\n"
			  "helper waited for a CPU held by hog (pid 31).\n",
			  history, "id=%s&format=top", profile_id_of_stall(stall).text);
}

UNIT_TEST(a_wait_that_goes_on_is_listed_once)
{
	AUTO(history_free) struct history *history = NULL;
	struct profile_id ids[3];

	for (int i = 0; i < 3; i++) {
		AUTO(window_unref) struct window *window = make_window(10 * i, 10 * i + 10);

		/* The thread's wait before this one seems to overlap it a little. */
		if (i == 0)
			add_wait(window, VICTIM, .reason = "disk", .ms = 50, .ms_before_end = 4999);
		add_wait(window, SHOP, .tid = 12, .stack = "other", .reason = "io", .ms = 70 + i);
		ids[i] = profile_id_of_stall(add_wait(window, VICTIM, .reason = "lock",
						      .ms = 5000 + 10000 * i, .ongoing = i < 2));
		if (history)
			history_add(history, window);
		else
			history = history_of(window);
	}

	g_autofree char *all = list_stalls(history, ""), *two = list_stalls(history, "limit=2");
	g_autofree char *early = list_stalls(history, "to=1767225620");

	assert_int_equal(count_of("\"id\"", all), 5);
	assert_int_equal(count_of(ids[2].text, all), 2);
	assert_int_equal(count_of("ongoing", all), 0);
	assert_int_equal(count_of("\"lock\"", two), 1);
	assert_int_equal(count_of("\"io\"", two), 1);
	assert_int_equal(count_of("\"ongoing\":true", early), 1);
	assert_int_equal(count_of(ids[1].text, early), 2);
	assert_answer("main;wait 5000000000\n", history, "id=%s", ids[0].text);
	assert_answer_has("waited 15 s, and was still waiting at 2026-01-01T00:00:19.999Z.",
			  history, "id=%s&format=top", ids[1].text);
}

UNIT_TEST(an_entry_that_is_offered_late_does_not_come_back)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	AUTO(event_list_free) struct event_list *list = event_list_new(NULL, SPAN_ALL, 10);

	list->joins_ongoing = true;
	add_wait(window, VICTIM, .ms = 900);
	add_wait(window, VICTIM, .ms = 400, .ms_before_end = 500, .ongoing = true);
	event_list_add_window(list, window);
	assert_int_equal(list->events->len, 1);
	assert_int_equal(g_array_index(list->events, struct event, 0).duration_ns, 900 * MS);
}

UNIT_TEST(causes_have_profiles_together_and_each)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	const struct event *stall = add_chain(window);
	struct profile_id id = profile_id_of_stall(stall);
	AUTO(history_free) struct history *history = history_of(window);

	assert_answer("postgres;PostgresMain;Commit;XLogFlush;fsync 620000000\n"
		      "postgres;PostgresMain;ExecUpdate 50000000\n"
		      "postgres;PostgresMain;ReadCommand 30000000\n"
		      "shop;main;flush_prices;encode 100000000\n",
		      history, "id=%s&view=cause&idle=exclude", id.text);
	assert_answer_has("flusher;main;", history, "id=%s&view=cause&group_by=thread", id.text);
	assert_answer("main;flush_prices;encode 100000000\nmain;flush_prices;recv 700000000\n",
		      history, "id=%s", profile_id_of_cause(stall, 0).text);
	assert_answer("", history, "id=%s", profile_id_of_cause(stall, 2).text);
	assert_answer_has("ENOENT", history, "id=%s", profile_id_of_cause(stall, 3).text);
}

UNIT_TEST(a_stand_in_shows_in_every_format)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct event *stall = add_wait(window, VICTIM, .reason = "lock", .ms = 100);

	add_deed(add_cause(stall, .relation = RELATION_HELD_LOCK, HELPER), "main;usual", NULL, 0,
		 90);

	struct profile_id id = profile_id_of_stall(stall);
	AUTO(history_free) struct history *history = history_of(window);
	static const char *const cases[][2] = {
		{ "folded", "shop;main;usual 90000000\n" },
		{ "top", "90 ms  100.0%  shop  usual\n" },
		{ "svg", "usual (90 ms, 100.00%)" },
		{ "json", "\"self\":90000000,\"label\":\"usual\"" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_answer_has(cases[i][1], history, "id=%s&view=cause&format=%s", id.text,
				  cases[i][0]);
}

UNIT_TEST(a_view_needs_a_stall_and_says_when_it_has_nothing)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	const struct event *stall = add_wait(window, VICTIM, .reason = "lock", .ms = 100);
	struct profile_id id = profile_id_of_stall(stall);
	AUTO(history_free) struct history *history = history_of(window);

	assert_answer("EINVAL: bad view=causes: expected cause", history, "id=%s&view=causes",
		      id.text);
	assert_answer_has("EINVAL: view=cause needs the id of a stall", history, "view=cause");
	assert_answer_has("EINVAL: view=cause needs the id of a stall", history, "id=%s&view=cause",
			  profile_id_of_window(window, &(struct profile_link){}).text);
	assert_answer_has("names one cause", history, "id=%s&view=cause",
			  profile_id_of_cause(stall, 0).text);
	assert_answer("", history, "id=%s&view=cause", id.text);
	assert_answer_has("The cause of this stall is not known, so this profile is empty.\n",
			  history, "id=%s&view=cause&format=top", id.text);
}

UNIT_TEST(a_chain_is_told_from_the_victim_to_the_root)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct profile_id id = profile_id_of_stall(add_chain(window));
	AUTO(history_free) struct history *history = history_of(window);
	const char *story =
		"Function: price_of.\n"
		"checkout waited for a lock held by thread flusher (12) of shop (pid 7) in /shop/api, "
		"which spent 800 ms waiting on a socket or a pipe in flush_prices.\n"
		"flusher waited for a reply from postgres (pid 4242) in /shop/db, "
		"which spent 700 ms waiting for the disk vda (fsync) in XLogFlush.\n"
		"Meanwhile /backup wrote 6.0\u00a0GiB to vda.\n"
		"For 30 ms, the stack of postgres is one that it had at another time.\n";

	assert_answer_has(story, history, "id=%s&format=top", id.text);
	assert_answer_has("Add view=cause", history, "id=%s&format=top", id.text);
	assert_answer_has(story, history, "id=%s&view=cause&format=top", id.text);
	assert_answer_has("77.5%  postgres  fsync\n", history, "id=%s&view=cause&format=top",
			  id.text);
}

static void assert_told(struct party party, const char *expected)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct event *stall = add_wait(window, VICTIM, .reason = "other", .ms = 100);
	struct event *cause = add_cause_of(stall, party);

	if (party.tid)
		add_deed(cause, "main;work", party.reason, 3, party.ms);

	AUTO(history_free) struct history *history = history_of(window);

	assert_answer_has(expected, history, "id=%s&view=cause&format=top",
			  profile_id_of_stall(stall).text);
}

UNIT_TEST(each_kind_of_cause_has_its_words)
{
	static const char *const relations[][2] = {
		{ RELATION_WOKE, "checkout waited to be woken by thread helper (12)" },
		{ RELATION_SIGNALLED, "checkout waited for a signal from thread" },
		{ RELATION_EXITED, "checkout waited for the exit of thread" },
		{ RELATION_HELD_CPU, "CPU 0 was held by thread helper" },
		{ RELATION_USED_QUOTA, "checkout waited for a CPU quota used up by thread" },
		{ RELATION_FAULTED, "checkout waited for memory during the page faults of thread" },
		{ "of_a_later_release", "checkout waited for thread helper" },
		{ RELATION_HELD_LOCK, "90 ms running.\nWhat helper ran rests on only 3 samples" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(relations); i++)
		assert_told((struct party){ .relation = relations[i][0], HELPER }, relations[i][1]);
	assert_told((struct party){ .relation = RELATION_WOKE, HELPER, .reason = "park" },
		    "90 ms parked.\nThe cause of that last wait is not known.\nThis profile");
	assert_told(
		(struct party){ .relation = RELATION_REPLIED, .peer = "[fd00::1]:80", .ms = 90 },
		"a reply from the remote peer [fd00::1]:80, for 90 ms.\nNo sample of the cause");
	assert_told((struct party){ .relation = RELATION_REPLIED, SHOP, .ms = 90 },
		    "shop (pid 7) in /shop/api, for 90 ms. That process is outside the targets");
	assert_told((struct party){ .relation = RELATION_WOKE, .comm = "a\n\033[0m", .pid = 9 },
		    "woken by a__[0m (pid 9)");
}

UNIT_TEST(namesakes_and_unknown_stacks_are_told_apart)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct event *stall =
		add_wait(window, VICTIM, .reason = "io", .ms = 100, .peer = "[::1]:80");
	struct event *cause = add_cause(stall, .relation = RELATION_REPLIED, SHOP, .ms = 100,
					.thread = "checkout", .tid = 12);
	struct frame *marker = frame_new_marker("[unsampled]");
	struct sample unknown = make_sample(stack_new(&marker, 1), 0, (struct whose){});

	unknown.value = 99 * MS;
	add_deed(cause, "main;usual", NULL, 0, 1);
	g_array_append_val(cause->samples, unknown);

	AUTO(history_free) struct history *history = history_of(window);

	assert_answer_has(
		"Reason: io, with the peer [::1]:80.\n"
		"checkout (11) waited for a reply from thread checkout (12) of shop (pid 7) "
		"in /shop/api, for 100 ms.\n"
		"For 99 ms, the stack of checkout (12) is not known.\nAdd view",
		history, "id=%s&format=top", profile_id_of_stall(stall).text);
	assert_told((struct party){ .relation = RELATION_USED_QUOTA, VICTIM, .ms = 90 },
		    "quota used up by that same thread, which spent 90 ms running");
}

UNIT_TEST(a_deadlock_is_told_as_its_cycle_with_each_stack)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct profile_id id = profile_id_of_stall(add_deadlock(window, 5000));
	AUTO(history_free) struct history *history = history_of(window);
	g_autofree char *told = ask(history, "id=%s&format=top", id.text);
	g_autofree char *list = list_stalls(history, "");

	assert_string_equal(
		strstr(told, "refund waited"),
		"refund waited for a lock held by thread pay (21) of shop (pid 7) in /shop/api.\n"
		"This is a deadlock, in which each waits for the next: "
		"pay (21) -> refund (22) -> pay (21).\n"
		"\nThe stack of thread audit (20) of shop (pid 7) in /shop/api:\n"
		"  sum  app.c:2\n  main  app.c:1\n"
		"\nThe stack of thread pay (21) of shop (pid 7) in /shop/api:\n"
		"  lock_account  app.c:2\n  main  app.c:1\n"
		"\nThe stack of thread refund (22) of shop (pid 7) in /shop/api:\n"
		"  lock_order  app.c:2\n  main  app.c:1\n");
	assert_int_equal(count_of("\"ongoing\":true,\"deadlock\":true", list), 1);
}

UNIT_TEST(blame_is_filtered_by_victim_and_grouped_by_cause)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct window_type blame = { .name = "blame" };

	g_array_append_val(window->types, blame);
	add_sample(window, "main;hold", 1, .type = "blame", .reason = "lock",
		   .other = { LABEL_CAUSE_COMM, "db" });

	AUTO(history_free) struct history *history = history_of(window);

	assert_answer("db;[unknown];main;hold 1234567\n", history,
		      "from=0&type=blame&comm=app&group_by=cause_comm,cause_cgroup");
	assert_answer("", history, "from=0&type=blame&comm=db");
	assert_answer_has("Filters choose the victims", history, "from=0&type=blame&format=top");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_list_has_what_is_known_of_each_cause),
		cmocka_unit_test(only_a_first_cause_is_the_holder_and_eight_are_shown),
		cmocka_unit_test(a_wait_that_goes_on_is_listed_once),
		cmocka_unit_test(an_entry_that_is_offered_late_does_not_come_back),
		cmocka_unit_test(causes_have_profiles_together_and_each),
		cmocka_unit_test(a_stand_in_shows_in_every_format),
		cmocka_unit_test(a_view_needs_a_stall_and_says_when_it_has_nothing),
		cmocka_unit_test(a_chain_is_told_from_the_victim_to_the_root),
		cmocka_unit_test(each_kind_of_cause_has_its_words),
		cmocka_unit_test(namesakes_and_unknown_stacks_are_told_apart),
		cmocka_unit_test(a_deadlock_is_told_as_its_cycle_with_each_stack),
		cmocka_unit_test(blame_is_filtered_by_victim_and_grouped_by_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
