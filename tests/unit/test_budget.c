/* The memory that all queries share. */
#include <errno.h>
#include <stdatomic.h>

#include "tests/store/windows.h"
#include "tests/unit/unit.h"

#define NO_WAIT 0
#define LONG_WAIT (120 * NS_PER_SECOND)

static int take(struct query_share *share, enum share_size size)
{
	return query_share_take(share, size, NULL, NULL, &(struct error){});
}

UNIT_TEST(shares_run_out_but_for_an_urgent_query)
{
	AUTO(query_budget_free) struct query_budget *budget = query_budget_new(NO_WAIT);
	struct query_share shares[BUDGET_SMALL_SHARES], late = { .budget = budget };
	struct query_share urgent = { budget, .urgent = true };

	for (int i = 0; i < BUDGET_SMALL_SHARES; i++) {
		shares[i] = (struct query_share){ .budget = budget };
		assert_int_equal(take(&shares[i], SHARE_SMALL), 0);
	}
	assert_int_equal(take(&late, SHARE_SMALL), -EBUSY);
	assert_int_equal(take(&urgent, SHARE_SMALL), 0);
	query_share_release(&urgent);

	/* One can grow, which leaves its small share to another. */
	assert_true(query_share_covers(&shares[0], BUDGET_SMALL_BYTES + 1));
	assert_true(query_share_covers(&shares[1], BUDGET_SMALL_BYTES));
	assert_false(query_share_covers(&shares[1], BUDGET_SMALL_BYTES + 1));
	assert_int_equal(take(&late, SHARE_SMALL), 0);
}

static GBytes *count_reply(struct query_budget *budget, size_t size_bytes)
{
	return query_budget_count_reply(budget, g_bytes_new_take(g_malloc(size_bytes), size_bytes));
}

UNIT_TEST(unread_replies_hold_back_the_large_share)
{
	AUTO(query_budget_free) struct query_budget *budget = query_budget_new(NO_WAIT);
	struct query_share share = { .budget = budget };
	GBytes *first = count_reply(budget, BUDGET_UNREAD_BYTES + 1);

	assert_int_equal(take(&share, SHARE_LARGE), 0);

	g_autoptr(GBytes) second = count_reply(budget, 1 << 20);

	assert_int_equal(take(&share, SHARE_LARGE), -EBUSY);
	assert_int_equal(take(&share, SHARE_SMALL), 0);
	g_bytes_unref(first);
	assert_int_equal(take(&share, SHARE_LARGE), 0);
}

struct waiter {
	struct query_share share;
	atomic_bool waits;
	GAsyncQueue *served;
};

static bool note_wait(void *waiter)
{
	((struct waiter *)waiter)->waits = true;
	return false;
}

static gpointer wait_for_turn(gpointer data)
{
	struct waiter *waiter = data;

	query_share_take(&waiter->share, SHARE_LARGE, note_wait, waiter, &(struct error){});
	g_async_queue_push(waiter->served, waiter);
	query_share_release(&waiter->share);
	return NULL;
}

UNIT_TEST(turns_go_in_order_with_the_urgent_first)
{
	AUTO(query_budget_free) struct query_budget *budget = query_budget_new(LONG_WAIT);
	g_autoptr(GAsyncQueue) served = g_async_queue_new();
	struct query_share holder = { .budget = budget };
	struct waiter waiters[4];
	GThread *threads[4];

	assert_int_equal(take(&holder, SHARE_LARGE), 0);
	for (int i = 0; i < 4; i++) {
		waiters[i] = (struct waiter){ { budget, .urgent = i >= 2 }, .served = served };
		threads[i] = g_thread_new("waiter", wait_for_turn, &waiters[i]);
		while (!waiters[i].waits)
			g_usleep(1000);
	}
	query_share_release(&holder);
	for (int i = 0; i < 4; i++)
		assert_ptr_equal(g_async_queue_pop(served), &waiters[(i + 2) % 4]);
	for (int i = 0; i < 4; i++)
		g_thread_join(threads[i]);
}

struct question {
	struct query_sources sources;
	const char *query;
	int result;
	GBytes *reply;
};

static gpointer answer_question(gpointer data)
{
	struct question *question = data;
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_PROFILE, time_ns(DAY));
	g_autofree char *query = g_strdup(question->query);
	AUTO(profile_answer_free) struct profile_answer *answer = NULL;
	struct error err;

	question->result = parse_request(request, query, &err) ?:
				   query_profile(&question->sources, request, &answer, &err);
	if (question->result == 0)
		question->reply = folded_format.write(answer);
	return NULL;
}

/* Asks alone, and then while another query holds the large share for as long as this one runs. */
static void assert_same_after_waiting(struct history *history, const char *query)
{
	AUTO(query_budget_free) struct query_budget *budget = query_budget_new(LONG_WAIT);
	struct query_share holder = { .budget = budget };
	struct waiter waiter = { .share.budget = budget };
	struct question alone = { { .history = history }, .query = query };
	struct question crowded = { { history, .abandoned = note_wait, .context = &waiter,
				      .share = &waiter.share },
				    .query = query };

	answer_question(&alone);
	assert_int_equal(take(&holder, SHARE_LARGE), 0);

	GThread *thread = g_thread_new("query", answer_question, &crowded);

	for (int i = 0; !waiter.waits && i < 60000; i++)
		g_usleep(1000);
	query_share_release(&holder);
	g_thread_join(thread);
	assert_true(waiter.waits);
	assert_int_equal(crowded.result, 0);
	assert_true(g_bytes_equal(alone.reply, crowded.reply));
	g_bytes_unref(alone.reply);
	g_bytes_unref(crowded.reply);
}

UNIT_TEST(a_large_query_waits_and_gets_the_answer_that_it_gets_alone)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);

	add_noise(window, 30000, 1000000);

	AUTO(history_free) struct history *history = history_of(window);

	assert_same_after_waiting(history, "from=0&type=wall");
}

UNIT_TEST(a_small_profile_with_a_large_reply_needs_the_large_share)
{
	AUTO(query_budget_free) struct query_budget *budget = query_budget_new(NO_WAIT);
	struct query_share holder = { .budget = budget }, share = { .budget = budget };
	g_autofree char *long_name = g_strnfill(50000, 'x');
	AUTO(window_unref) struct window *window = make_window(0, 10);

	for (int i = 0; i < 100; i++) {
		g_autofree char *folded = g_strdup_printf("%s;f%d", long_name, i);

		add_sample(window, folded, 1, .pid = 1 + i);
	}

	AUTO(history_free) struct history *history = history_of(window);
	struct question all = { { history, .share = &share }, .query = "from=0&format=folded" };
	struct question one = { all.sources, .query = "from=0&format=folded&pid=1" };

	assert_int_equal(take(&holder, SHARE_LARGE), 0);
	answer_question(&all);
	answer_question(&one);
	assert_int_equal(all.result, -EBUSY);
	assert_int_equal(one.result, 0);
	g_bytes_unref(one.reply);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shares_run_out_but_for_an_urgent_query),
		cmocka_unit_test(unread_replies_hold_back_the_large_share),
		cmocka_unit_test(turns_go_in_order_with_the_urgent_first),
		cmocka_unit_test(a_large_query_waits_and_gets_the_answer_that_it_gets_alone),
		cmocka_unit_test(a_small_profile_with_a_large_reply_needs_the_large_share),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
