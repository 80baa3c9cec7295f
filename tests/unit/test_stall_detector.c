/* The stall detector, on scripted windows of waits. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/sources/offcpu/stall_detector.h"
#include "exporter/sources/offcpu/verdicts/turn_profile.h"
#include "tests/unit/scripted_waits.h"

#define MS(n) ((uint64_t)(n)*NS_PER_MS)
#define WINDOW_NS MS(10000)
#define CGROUP 7

enum {
	HOME = 0x100,
	INNER = 0x200,
	REPLY = 0x300 | SITE_AWAITS_REPLY
};

static struct {
	struct rules *rules;
	struct corrections *corrections;
	struct cause_tools tools;
	struct blame_counter *counter;
	struct tracer *tracer;
	struct stall_detector *detector;
	GArray *inputs;
	struct window *result;
	int64_t now_ns;
	unsigned int flags[4]; /* by site >> 8 */
} world;

static void set_verdict(void *context G_GNUC_UNUSED, uint32_t site, unsigned int flags)
{
	world.flags[site >> 8] = flags;
}

static void input_clear(gpointer data)
{
	struct digest_input *input = data;

	labels_unref(input->raw->labels);
	trace_unref(input->raw->trace);
	g_free((void *)input->raw);
	stack_unref(input->stack);
	g_clear_pointer(&input->during, g_array_unref);
}

static void use_frames(struct user_frames frames)
{
	struct error err;

	stall_detector_free(world.detector);
	tracer_free(world.tracer);
	rules_free(world.rules);
	assert_int_equal(rules_new(&frames, &world.rules, &err), 0);
	world.tracer = tracer_new(&world.tools, world.rules, "blame", world.counter);
	world.detector = stall_detector_new(world.rules, world.corrections, world.tracer,
					    (struct detector_probes){ .set_verdict = set_verdict });
}

static int set_up(void **state G_GNUC_UNUSED)
{
	memset(&world, 0, sizeof(world));
	world.corrections = corrections_new();
	world.tools = scripted_tools_new();
	world.counter = blame_counter_new();
	world.inputs = g_array_new(false, false, sizeof(struct digest_input));
	g_array_set_clear_func(world.inputs, input_clear);
	world.now_ns = WINDOW_NS;
	use_frames((struct user_frames){});
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	stall_detector_free(world.detector);
	rules_free(world.rules);
	tracer_free(world.tracer);
	blame_counter_free(world.counter);
	scripted_tools_clear(&world.tools);
	corrections_free(world.corrections);
	g_array_unref(world.inputs);
	window_unref(world.result);
	return 0;
}

static struct digest_input *add(uint32_t tid, uint32_t site, uint8_t reason, const char *folded,
				struct count count)
{
	struct raw_sample raw = {
		.type = "offcpu",
		.origin = { CGROUP, .pid = 1, .tid = tid, .site = site, .reason = reason },
		.labels = LABELS_NEW({ LABEL_COMM, "app" }),
		.trace = folded ? trace_new(0) : NULL,
		.count = count,
	};
	struct digest_input input = { .raw = g_memdup2(&raw, sizeof(raw)),
				      .stack = folded ? stack_of(folded) : NULL };

	if (folded)
		raw.trace->stack = stack_ref(input.stack);
	g_array_append_val(world.inputs, input);
	return &g_array_index(world.inputs, struct digest_input, world.inputs->len - 1);
}

/* Waits that got no stack. Another thread ended `woken` of them. */
static void book(uint32_t tid, uint32_t site, uint8_t reason, int ms, int visits, int woken)
{
	add(tid, site, reason, NULL,
	    (struct count){ .value = MS(ms), .visits = visits, .woken = woken });
}

/* One wait with its stack. */
static void sample(uint32_t tid, uint32_t site, uint8_t reason, int ms, const char *folded)
{
	add(tid, site, reason, folded,
	    (struct count){
		    .samples = 1,
		    .value = MS(ms),
		    .notable = 1,
		    .longest = { .length_ns = MS(ms), .end_ns = world.now_ns - MS(1000) } });
}

/* `stacks` are its CPU samples, with spaces between. */
static void slow_turn(int ms, const char *stacks)
{
	g_auto(GStrv) folded = g_strsplit(stacks, " ", -1);
	struct digest_input *input =
		add(1, HOME, REASON_SLOW_TURN, NULL,
		    (struct count){ .longest = { .length_ns = MS(ms), .end_ns = world.now_ns } });

	input->during = samples_new();
	for (char **each = folded; *each; each++) {
		struct sample sample = { .labels = labels_ref(input->raw->labels),
					 .stack = stack_of(*each),
					 .count = 1 };

		g_array_append_val(input->during, sample);
	}
}

/* Ends the window, and checks its stalls, each as REASON:MILLISECONDS:FUNCTION:DETAIL. */
static void expect_stalls(const char *expected)
{
	struct cut cut = { { world.now_ns - WINDOW_NS, world.now_ns }, world.now_ns, true };
	g_autoptr(GString) found = g_string_new("");

	window_unref(world.result);
	world.result = window_new(cut.span.from_ns, cut.span.to_ns);
	stall_detector_digest(world.detector,
			      &(struct digest){ &cut, "offcpu", world.inputs, true, world.result });
	for (guint i = 0; i < world.result->events->len; i++) {
		const struct event *stall = &g_array_index(world.result->events, struct event, i);

		g_string_append_printf(found, "%s%s:%d:%s:%s", i ? " " : "",
				       labels_get(stall->labels, LABEL_REASON),
				       (int)(stall->duration_ns / NS_PER_MS),
				       labels_get(stall->labels, LABEL_FUNCTION),
				       labels_get(stall->labels, LABEL_DETAIL));
	}
	g_array_set_size(world.inputs, 0);
	world.now_ns += WINDOW_NS;
	assert_string_equal(found->str, expected);
}

/* The milliseconds of the last window's samples whose leaf is `function`. */
static int time_under(const char *function, bool is_idle)
{
	uint64_t time_ns = 0;

	for (guint i = 0; i < world.result->samples->len; i++) {
		const struct sample *sample =
			&g_array_index(world.result->samples, struct sample, i);

		if (g_str_equal(sample->stack->frames[0]->lines[0].function, function) &&
		    !!*labels_get(sample->labels, LABEL_IDLE) == is_idle)
			time_ns += sample->value;
	}
	return time_ns / NS_PER_MS;
}

static void serve_requests(uint32_t tid, uint8_t reason)
{
	sample(tid, HOME, reason, 1000, "main;next_job");
	book(tid, HOME, reason, 7000, 500, 500);
}

UNIT_TEST(a_wait_with_no_evidence_is_idle_however_long)
{
	const uint8_t reasons[] = { REASON_PARK, REASON_IO, REASON_POLL, REASON_SLEEP,
				    REASON_OTHER };

	for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++) {
		sample(1 + i, HOME + 2 * i, reasons[i], 145000, "main;rest");
		expect_stalls("");
		assert_int_equal(time_under("rest", true), 145000);
	}
	assert_true(world.flags[HOME >> 8] & SITE_HOME);
}

UNIT_TEST(a_lull_at_home_is_no_stall)
{
	serve_requests(1, REASON_IO);
	expect_stalls("");
	sample(1, HOME, REASON_IO, 9000, "main;next_job");
	expect_stalls("");
}

UNIT_TEST(a_thread_that_only_times_out_has_no_turns)
{
	book(1, HOME, REASON_PARK, 9000, 500, 0);
	sample(1, HOME, REASON_PARK, 20, "main;tick");
	sample(1, INNER, REASON_SLEEP, 500, "main;back_off");
	expect_stalls("");
}

UNIT_TEST(a_wait_inside_a_turn_is_a_stall_every_time)
{
	for (int window = 0; window < 360; window++) {
		serve_requests(1, REASON_PARK);
		sample(1, INNER, REASON_SLEEP, 300, "main;handle;retry");
		book(1, INNER, REASON_SLEEP, 0, 1, 0);
		expect_stalls("sleep:300:retry:");
	}
	assert_int_equal(time_under("retry", false), 300);
	assert_int_equal(time_under("next_job", true), 8000);
}

UNIT_TEST(a_home_that_moves_is_still_a_home)
{
	sample(1, INNER, REASON_PARK, 3000, "main;compiled;next_job");
	serve_requests(1, REASON_PARK);
	expect_stalls("");
}

UNIT_TEST(a_pools_leader_is_idle_though_its_threads_are_mostly_elsewhere)
{
	for (uint32_t tid = 1; tid <= 4; tid++) {
		sample(tid, HOME, REASON_PARK, 500, "main;await_turn");
		book(tid, HOME, REASON_PARK, 7000, 30, 30);
		book(tid, INNER, REASON_IO, 1000, 2, 2);
		sample(tid, INNER, REASON_IO, 1500, "main;read_job");
	}
	expect_stalls("");
}

UNIT_TEST(a_wait_that_nobody_chose_is_a_stall_if_long_or_frequent)
{
	sample(1, HOME, REASON_DISK, 10, "main;save");
	sample(2, INNER, REASON_RUNQUEUE, 3, "main;work");
	expect_stalls("disk:10:save:");
	add(2, INNER, REASON_RUNQUEUE, "main;work",
	    (struct count){ .samples = 9, .value = MS(3000), .longest = { MS(3), .end_ns = 1 } });
	expect_stalls("runqueue:3:work:");
}

UNIT_TEST(a_slow_reply_is_a_stall_but_a_subscription_is_idle)
{
	book(1, REPLY, REASON_IO, 9000, 5000, 5000);
	sample(1, REPLY, REASON_IO, 12, "main;ask");
	sample(1, REPLY, REASON_IO, 400, "main;ask");
	expect_stalls("io:400:ask:");

	use_frames((struct user_frames){});
	book(1, REPLY, REASON_IO, 4000, 5, 5);
	sample(1, REPLY, REASON_IO, 6000, "main;subscribe");
	expect_stalls("");
}

UNIT_TEST(replies_are_active_however_slow_for_a_worker_or_a_paced_client)
{
	sample(1, HOME, REASON_PARK, 1000, "main;next_job");
	book(1, HOME, REASON_PARK, 1000, 50, 50);
	book(1, REPLY, REASON_IO, 7000, 50, 50);
	sample(1, REPLY, REASON_IO, 300, "main;ask");
	expect_stalls("io:300:ask:");

	use_frames((struct user_frames){});
	book(1, INNER, REASON_SLEEP, 2000, 200, 0);
	book(1, REPLY, REASON_IO, 7000, 200, 200);
	sample(1, REPLY, REASON_IO, 250, "main;ask");
	expect_stalls("io:250:ask:");
}

UNIT_TEST(a_verdict_of_lock_does_not_confirm_itself)
{
	sample(1, INNER, REASON_PARK, 200, "main;read;pthread_rwlock_rdlock");
	expect_stalls("lock:200:read:rwlock");
	sample(2, INNER, REASON_LOCK, 9000, "main;rest;sem_wait");
	expect_stalls("");
	assert_false(world.flags[INNER >> 8] & SITE_LOCK);
}

UNIT_TEST(a_thread_for_each_request_needs_no_home)
{
	for (uint32_t tid = 2; tid < 100; tid++)
		book(tid, REPLY, REASON_IO, 40, 1, 1);
	sample(1, REPLY, REASON_IO, 900, "start;ask");
	expect_stalls("io:900:ask:");
	assert_int_equal(time_under("ask", false), 98 * 40 + 900);
}

UNIT_TEST(the_stack_decides_the_reason_and_tells_the_counters_and_the_probes)
{
	g_autoptr(GHashTable) sums = correction_table_new();

	sample(1, INNER, REASON_POLL, 700,
	       "main;heap_update;XactLockTableWait;ProcSleep;WaitLatch");
	expect_stalls("lock:700:XactLockTableWait:row lock");
	assert_int_equal(world.flags[INNER >> 8], SITE_KNOWN | SITE_LOCK);

	corrections_take(world.corrections, sums);

	const struct correction *sum = g_hash_table_lookup(sums, GSIZE_TO_POINTER(CGROUP));

	assert_int_equal(sum->active_ns[REASON_LOCK], MS(700));
	assert_int_equal(sum->moved_ns[REASON_POLL], -MS(700));
	assert_int_equal(sum->waits[REASON_LOCK].buckets[wait_bucket(MS(700))], 1);
	assert_int_equal(sum->waits[REASON_POLL].buckets[wait_bucket(MS(700))], -1);
}

UNIT_TEST(a_broken_stack_does_not_keep_a_site_from_being_a_lock)
{
	struct frame *marker = frame_new_marker(FRAME_BROKEN);
	struct digest_input *input = add(1, INNER, REASON_PARK, "main",
					 (struct count){ .samples = 1, .value = MS(300) });

	stack_unref(input->stack);
	input->stack = stack_new(&marker, 1);
	expect_stalls("");
	sample(1, INNER, REASON_PARK, 300, "main;read_table;pthread_rwlock_rdlock");
	expect_stalls("lock:300:read_table:rwlock");
	assert_true(world.flags[INNER >> 8] & SITE_LOCK);
}

UNIT_TEST(a_python_lock_is_told_from_a_queue_by_python_frames)
{
	sample(1, INNER, REASON_PARK, 200, "add@app.py;PyThread_acquire_lock_timed");
	sample(2, INNER, REASON_PARK, 5000,
	       "run@app.py;Condition.wait@/lib/python3.11/threading.py;PyThread_acquire_lock_timed");
	sample(3, INNER, REASON_PARK, 6000, "main;PyThread_acquire_lock_timed");
	expect_stalls("lock:200:add:Python lock");
	assert_int_equal(world.flags[INNER >> 8] & (SITE_LOCK | SITE_MIXED), SITE_MIXED);
}

static void run_pool(int lock_visits, const char *lock_stack)
{
	for (uint32_t tid = 1; tid <= 4; tid++) {
		sample(tid, HOME, REASON_PARK, 1, "work;next;std::sync::mpmc::recv");
		book(tid, HOME, REASON_PARK, 2400, 100, 100);
		book(tid, INNER, REASON_LOCK, 7000, lock_visits, lock_visits);
	}
	sample(1, INNER, REASON_LOCK, 500, lock_stack);
}

UNIT_TEST(the_followers_of_an_idle_leader_are_idle)
{
	run_pool(100, "work;next;std::sys::Mutex::lock_contended");
	expect_stalls("");
	assert_true(world.flags[INNER >> 8] & SITE_NOT_LOCK);

	use_frames((struct user_frames){});
	run_pool(100, "work;handle;std::sys::Mutex::lock_contended");
	expect_stalls("lock:500:handle:mutex");

	use_frames((struct user_frames){});
	run_pool(10, "work;next;std::sys::Mutex::lock_contended");
	expect_stalls("lock:500:next:mutex");
}

UNIT_TEST(a_slow_turn_is_named_by_what_most_of_its_samples_share)
{
	serve_requests(1, REASON_PARK);
	slow_turn(300, "main;keys;match main;keys;hash main;keys;copy main;reply");
	slow_turn(60, "");
	expect_stalls("busy:300:keys: busy:60::");
	assert_int_equal(g_array_index(world.result->events, struct event, 0).samples->len, 4);
}

UNIT_TEST(turns_that_are_all_slow_are_stalls_only_in_an_event_loop)
{
	book(1, HOME, REASON_PARK, 2000, 20, 20);
	for (int i = 0; i < 19; i++)
		slow_turn(200, "main;encode");
	slow_turn(3000, "main;encode");
	expect_stalls("busy:3000:encode:");

	use_frames((struct user_frames){});
	book(1, HOME, REASON_POLL, 2000, 1, 1);
	slow_turn(60, "main;encode");
	slow_turn(200, "main;encode");
	expect_stalls("busy:200:encode:");
}

UNIT_TEST(time_with_no_stack_borrows_one_from_its_site_or_says_so)
{
	sample(1, HOME, REASON_PARK, 100, "main;rest");
	book(2, HOME, REASON_PARK, 900, 1, 0);
	book(3, INNER, REASON_PARK, 50, 1, 0);
	expect_stalls("");
	assert_int_equal(time_under("rest", true), 1000);
	assert_int_equal(time_under(FRAME_UNSAMPLED, true), 50);
	assert_int_equal(world.flags[INNER >> 8], 0);
}

UNIT_TEST(a_users_frames_come_before_all_others)
{
	use_frames((struct user_frames){
		.idle = (const char *[]){ " Pool::take* ", NULL },
		.work = (const char *[]){ "handle", NULL },
		.lock = (const char *[]){ "latch_wait = page latch", "Key::operator==", NULL },
	});
	sample(1, HOME, REASON_LOCK, 900, "Pool::take_one;pthread_mutex_lock");
	sample(2, INNER, REASON_SLEEP, 100, "handle;nap");
	sample(3, INNER, REASON_SLEEP, 200, "handle;latch_wait");
	sample(4, INNER, REASON_SLEEP, 300, "Key::operator==");
	expect_stalls("sleep:100:nap: lock:200:latch_wait:page latch lock:300:Key::operator==:");
}

UNIT_TEST(a_pattern_for_every_frame_is_refused)
{
	for (const char *const *text = (const char *[]){ "", " ", "*", "=latch", NULL }; *text;
	     text++) {
		struct rules *rules;
		struct error err;

		assert_int_equal(
			rules_new(&(struct user_frames){ .lock = (const char *[]){ *text, NULL } },
				  &rules, &err),
			-EINVAL);
		assert_non_null(strstr(err.message, "--collector.offcpu.lock-frame"));
	}
}

#define DETECTOR_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		DETECTOR_TEST(a_wait_with_no_evidence_is_idle_however_long),
		DETECTOR_TEST(a_lull_at_home_is_no_stall),
		DETECTOR_TEST(a_thread_that_only_times_out_has_no_turns),
		DETECTOR_TEST(a_wait_inside_a_turn_is_a_stall_every_time),
		DETECTOR_TEST(a_home_that_moves_is_still_a_home),
		DETECTOR_TEST(a_pools_leader_is_idle_though_its_threads_are_mostly_elsewhere),
		DETECTOR_TEST(a_wait_that_nobody_chose_is_a_stall_if_long_or_frequent),
		DETECTOR_TEST(a_slow_reply_is_a_stall_but_a_subscription_is_idle),
		DETECTOR_TEST(replies_are_active_however_slow_for_a_worker_or_a_paced_client),
		DETECTOR_TEST(a_verdict_of_lock_does_not_confirm_itself),
		DETECTOR_TEST(a_thread_for_each_request_needs_no_home),
		DETECTOR_TEST(the_stack_decides_the_reason_and_tells_the_counters_and_the_probes),
		DETECTOR_TEST(a_broken_stack_does_not_keep_a_site_from_being_a_lock),
		DETECTOR_TEST(a_python_lock_is_told_from_a_queue_by_python_frames),
		DETECTOR_TEST(the_followers_of_an_idle_leader_are_idle),
		DETECTOR_TEST(a_slow_turn_is_named_by_what_most_of_its_samples_share),
		DETECTOR_TEST(turns_that_are_all_slow_are_stalls_only_in_an_event_loop),
		DETECTOR_TEST(time_with_no_stack_borrows_one_from_its_site_or_says_so),
		DETECTOR_TEST(a_users_frames_come_before_all_others),
		DETECTOR_TEST(a_pattern_for_every_frame_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
