/* The log of coroutines' waits, the verdict on a site, and the thread that samples them. */
#include "exporter/sources/offcpu/coroutines/sampler.h"
#include "exporter/sources/offcpu/coroutines/site_verdict.h"
#include "tests/unit/unit.h"

#define MS NS_PER_MS

static struct wait_site *site_at(struct wait_log *log, uint32_t offset)
{
	return wait_log_site(log, &(struct site_stack){ .n_frames = 1, .offsets = { offset } });
}

static struct site_report only_report(struct wait_log *log)
{
	uint64_t n_lost;
	g_autoptr(GArray) reports = wait_log_take(log, NS_PER_SECOND, &n_lost);

	assert_int_equal(reports->len, 1);
	return g_array_index(reports, struct site_report, 0);
}

UNIT_TEST(a_wait_stands_for_the_time_since_the_last_look)
{
	gssize size_bytes = 0;
	struct wait_log *log = wait_log_new(0, &size_bytes);
	struct wait_site *site = site_at(log, 1);

	wait_log_advance(log, 100 * MS);
	wait_log_enter(log, site);
	wait_log_enter(log, site);
	wait_log_advance(log, 250 * MS);
	wait_log_leave(log, site);
	wait_log_advance(log, 300 * MS);

	struct site_report report = only_report(log);

	assert_int_equal(report.time_ns, (2 * 150 + 50) * MS);
	assert_int_equal(report.n_samples, 3);
	wait_log_advance(log, 420 * MS);
	assert_int_equal(only_report(log).time_ns, 120 * MS);
	wait_log_free(log, NULL);
	assert_int_equal(size_bytes, 0);
}

UNIT_TEST(a_timed_wait_is_ongoing_until_it_ends)
{
	gssize size_bytes = 0;
	struct wait_log *log = wait_log_new(0, &size_bytes);
	struct timed_wait wait = { site_at(log, 1), .start_ns = 100 * MS };
	GList *handle = wait_log_open(log, &wait);

	wait_log_advance(log, 900 * MS);
	assert_int_equal(only_report(log).n_ongoing, 0);
	wait_log_advance(log, 1200 * MS);
	assert_int_equal(only_report(log).oldest.end_ns, 1200 * MS);
	wait.end_ns = 1300 * MS;
	wait_log_close(log, handle, &wait);

	struct site_report report = only_report(log);

	assert_int_equal(report.n_ongoing, 0);
	assert_int_equal(report.longest.end_ns, wait.end_ns);
	wait_log_free(log, NULL);
}

UNIT_TEST(a_full_log_counts_its_losses)
{
	gssize size_bytes = 0;
	struct wait_log *log = wait_log_new(0, &size_bytes);
	struct wait_site *site = site_at(log, 1);
	uint64_t n_lost;

	while (wait_log_reserve(log, 64))
		;
	assert_ptr_equal(site_at(log, 1), site);
	assert_null(site_at(log, 2));
	g_array_unref(wait_log_take(log, 0, &n_lost));
	assert_int_equal(n_lost, 1);
	assert_true(wait_log_is_full(log));
	wait_log_free(log, NULL);
}

#define PARKED .reason = REASON_PARK
#define IN_REQUEST PARKED, .is_in_request = true
#define ENDED(sequel, n) .n_ended = (n), .sequels[SEQUEL_##sequel] = (n)

/* clang-format off */
static const struct { /* NOLINT(clang-analyzer-optin.performance.Padding): in the order of use */
	const char *what;
	enum site_verdict verdict;
	struct coroutine_meaning meaning;
	struct site_habits habits;
	enum socket_side side;
	enum wait_role role;
} cases[] = {
	{ "a lock", SITE_IS_ACTIVE, .meaning = { REASON_LOCK, .is_idle = true } },
	{ "a lock in an idle frame", SITE_IS_IDLE, { .reason = REASON_LOCK }, .role = ROLE_IDLE },
	{ "a worker's queue", SITE_IS_IDLE, { PARKED }, .habits = { ENDED(ELSEWHERE, 9) } },
	{ "the same in a work frame", SITE_IS_ACTIVE, { PARKED }, .role = ROLE_WORK },
	{ "a handler's first call", SITE_IS_ACTIVE, .meaning = { IN_REQUEST, .awaits_reply = true } },
	{ "its first channel", SITE_IS_UNDECIDED, .meaning = { IN_REQUEST } },
	{ "an end with no sequel", SITE_IS_UNDECIDED, { IN_REQUEST }, .habits = { ENDED(UNKNOWN, 1) } },
	{ "like requests", SITE_IS_ACTIVE, { IN_REQUEST }, .habits = { ENDED(SAME_SITE, 9) } },
	{ "a stream", SITE_IS_IDLE, { IN_REQUEST }, .habits = { ENDED(SAME_CALL, 9) } },
	{ "a long poll", SITE_IS_IDLE, { IN_REQUEST },
	  .habits = { ENDED(EXITED, 1), .n_long_polls = 1 } },
	{ "a WebSocket", SITE_IS_IDLE, { IN_REQUEST }, { ENDED(EXITED, 1) },
	  .side = SOCKET_ACCEPTED },
	{ "a worker's query", SITE_IS_ACTIVE, { PARKED }, { ENDED(ELSEWHERE, 1) },
	  .side = SOCKET_DIALED },
	{ "a subscriber", SITE_IS_IDLE, { PARKED }, { ENDED(SAME_SITE, 1) }, .side = SOCKET_DIALED },
	{ "a connection's pool", SITE_IS_ACTIVE, { PARKED },
	  .habits = { ENDED(ELSEWHERE, 1), .reads_requests = true } },
	{ "a straggler", SITE_IS_ACTIVE, { PARKED },
	  .habits = { ENDED(EXITED, 2), .n_brief_lives = 20 } },
	{ "a timer", SITE_IS_IDLE, { PARKED }, .habits = { ENDED(EXITED, 20) } },
};
/* clang-format on */

UNIT_TEST(verdicts)
{
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		if (site_verdict_decide(&cases[i].meaning, cases[i].role, cases[i].side,
					&cases[i].habits) != cases[i].verdict)
			fail_msg("wrong verdict on %s", cases[i].what);
}

/* The state of a process of the runtime below. Its description holds its address. */
struct toy {
	GMutex gate; /* a look waits for it */
	gint n_begun, n_ended;
};

static void *toy_attach(GBytes *description, const char *maps G_GNUC_UNUSED,
			int memory_fd G_GNUC_UNUSED, struct wait_log *log G_GNUC_UNUSED)
{
	return *(void *const *)g_bytes_get_data(description, NULL);
}

static bool toy_look(void *state, struct look *look G_GNUC_UNUSED)
{
	struct toy *toy = state;

	g_atomic_int_inc(&toy->n_begun);
	g_mutex_lock(&toy->gate);
	g_mutex_unlock(&toy->gate);
	g_atomic_int_inc(&toy->n_ended);
	return true;
}

static void toy_detach(void *state G_GNUC_UNUSED)
{
}

static struct sampled_process *add_toy(struct sampler *sampler, const char *cgroup, void *toy)
{
	static const struct coroutine_runtime runtime = { .attach = toy_attach,
							  .look = toy_look,
							  .detach = toy_detach };
	g_autoptr(GBytes) description = g_bytes_new(&toy, sizeof(toy));
	struct coroutine_file file = { .runtime = &runtime, .description = description };
	struct sampled_process *process;

	assert_int_equal(sampler_add(sampler, getpid(), cgroup, &file, &process), 0);
	return process;
}

static void await_count(gint *count, gint least)
{
	for (int i = 0; g_atomic_int_get(count) < least; i++) {
		assert_true(i < 6000);
		g_usleep(10 * G_TIME_SPAN_MILLISECOND);
	}
}

UNIT_TEST(a_read_that_blocks_holds_up_only_its_cgroup)
{
	struct toy stuck = {}, sibling = {}, other = {};
	struct sampler *sampler = sampler_new("/proc");
	struct sampled_process *processes[3];

	g_mutex_lock(&stuck.gate);
	processes[0] = add_toy(sampler, "/a", &stuck);
	await_count(&stuck.n_begun, 1);
	processes[1] = add_toy(sampler, "/a", &sibling);
	processes[2] = add_toy(sampler, "/b", &other);
	sampler_check(sampler, clock_monotonic_ns() + 3 * NS_PER_SECOND);
	await_count(&other.n_ended, 2);
	assert_int_equal(g_atomic_int_get(&sibling.n_begun), 0);

	sampler_remove(sampler, processes[0], g_free);
	g_mutex_unlock(&stuck.gate);
	await_count(&sibling.n_ended, 1);
	assert_int_equal(g_atomic_int_get(&stuck.n_begun), 1);
	sampler_remove(sampler, processes[1], g_free);
	sampler_remove(sampler, processes[2], g_free);
	sampler_free(sampler);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wait_stands_for_the_time_since_the_last_look),
		cmocka_unit_test(a_timed_wait_is_ongoing_until_it_ends),
		cmocka_unit_test(a_full_log_counts_its_losses),
		cmocka_unit_test(verdicts),
		cmocka_unit_test(a_read_that_blocks_holds_up_only_its_cgroup),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
