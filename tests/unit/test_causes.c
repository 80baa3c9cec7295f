/* Chains of causes and their blame, on scripted evidence. */
#include "tests/unit/unit.h"

#include "exporter/base/clock.h"
#include "exporter/sources/offcpu/causes/chain.h"
#include "exporter/sources/offcpu/causes/tracer.h"
#include "exporter/sources/offcpu/verdicts/turn_profile.h"
#include "tests/unit/scripted_waits.h"

#define MS(n) ((uint64_t)(n)*NS_PER_MS)
/* The times below are milliseconds after this. */
#define AT(ms) (MS(100000) + MS(ms))
#define TICK_MS 50
#define WAITER 1

static struct {
	struct rules *rules;
	struct cause_tools tools;
	struct behaviour *behaviour;
	struct blame_counter *counter;
	struct tracer *tracer;
	struct note_chain note;
	struct event stall;
	GArray *blame;
} world;

static int set_up(void **state G_GNUC_UNUSED)
{
	memset(&world, 0, sizeof(world));
	rules_new(&(struct user_frames){}, &world.rules, &(struct error){});
	world.tools = scripted_tools_new();
	world.behaviour = behaviour_new();
	world.counter = blame_counter_new();
	world.tracer = tracer_new(&world.tools, world.rules, "blame", world.counter);
	world.blame = samples_new();
	return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
	event_clear(&world.stall);
	g_array_unref(world.blame);
	tracer_free(world.tracer);
	blame_counter_free(world.counter);
	behaviour_free(world.behaviour);
	scripted_tools_clear(&world.tools);
	rules_free(world.rules);
	return 0;
}

/* Each thread has its own cgroup and process. */
static struct origin origin_of(uint32_t tid)
{
	return (struct origin){ .cgroup_id = tid, .pid = tid, .tid = tid };
}

static void runs(uint32_t tid, int from_ms, int to_ms, const char *folded)
{
	GArray *timeline = (GArray *)world.tools.timeline;
	struct origin origin = origin_of(tid);

	for (int ms = from_ms + TICK_MS / 2; ms < to_ms; ms += TICK_MS) {
		struct timed_sample tick = { AT(ms),	     MS(TICK_MS),
					     "cpu",	     scripted_labels(&origin),
					     trace_new(0),   tid,
					     .is_tick = true };

		tick.trace->stack = stack_of(folded);
		g_array_append_val(timeline, tick);
	}
	timeline_settle(timeline, 0, G_MAXUINT);
}

/* `waker` is 0 for a timer. */
static struct spell spell_of(int from_ms, int to_ms, enum wait_reason reason, uint32_t waker)
{
	return (struct spell){ AT(from_ms),
			       AT(to_ms),
			       .site = SITE_NOT_ZERO | (uint32_t)from_ms << 16 | waker << 8 |
				       reason << 1,
			       .reason = reason,
			       .kind = waker ? ENDER_THREAD : ENDER_UNKNOWN,
			       .by.thread = { .tid = waker, .busy_us = ~0U } };
}

static struct thread_past *thread(uint32_t tid)
{
	struct thread_past *past = world.note.threads;

	while (past->origin.tid && past->origin.tid != tid)
		past++;
	if (!past->origin.tid)
		*past = (struct thread_past){ origin_of(tid), .is_target = true };
	world.note.n_threads = MAX(world.note.n_threads, past - world.note.threads + 1);
	return past;
}

static struct spell *waits(uint32_t tid, struct spell spell, const char *folded)
{
	AUTO(stack_unref) struct stack *stack = stack_of(folded);
	struct spell *entry = thread(tid)->spells;

	while (entry->end_ns)
		entry++;
	*entry = spell;
	evidence_add_stack(world.tools.evidence, tid, spell.site, spell.end_ns, stack);
	return entry;
}

static void digest(const struct raw_sample *raw, enum wait_reason reason)
{
	struct cut cut = { { AT(-5000), AT(5000) }, AT(5000), true };
	g_autoptr(GArray) inputs = g_array_new(false, false, sizeof(struct digest_input));
	struct digest slice = { &cut, "offcpu", inputs, .is_final = true };

	world.stall.labels = labels_ref(raw->labels);
	tracer_begin(world.tracer, &slice, world.behaviour);
	tracer_explain(world.tracer, raw, reason, &world.stall);
	tracer_add_lost_time(world.tracer, &(struct lost_time){ raw, raw->labels, reason });
	tracer_end(world.tracer);
	tracer_take_blame(world.tracer, world.blame);
}

static void lose(enum wait_reason reason, uint32_t site, struct count count)
{
	struct raw_sample raw = { "offcpu", origin_of(WAITER), .count = count };
	AUTO(labels_unref) struct labels *labels = raw.labels = scripted_labels(&raw.origin);

	raw.origin.site = site;
	digest(&raw, reason);
}

/* Each cause is RELATION:TID:REASON:FUNCTION:MILLISECONDS. */
static void expect_causes(const char *expected)
{
	g_autoptr(GString) found = g_string_new("");

	for (guint i = 0; world.stall.causes && i < world.stall.causes->len; i++) {
		const struct event *cause = &g_array_index(world.stall.causes, struct event, i);

		g_string_append_printf(found, "%s%s:%u:%s:%s:%d", i ? " " : "",
				       labels_get(cause->labels, LABEL_RELATION), cause->tid,
				       labels_get(cause->labels, LABEL_REASON),
				       labels_get(cause->labels, LABEL_FUNCTION),
				       (int)((cause->duration_ns + MS(1) / 2) / MS(1)));
	}
	assert_string_equal(found->str, expected);
}

static void stall(struct spell wait)
{
	uint64_t length_ns = wait.end_ns - wait.start_ns;

	world.note.tid = WAITER;
	world.note.wait = wait;
	evidence_add_note(world.tools.evidence, &world.note);
	lose(wait.reason, wait.site,
	     (struct count){ .samples = 1,
			     .value = length_ns,
			     .longest = { .length_ns = length_ns, .end_ns = wait.end_ns } });
}

static int ms_under(const GArray *samples, const char *leaf)
{
	uint64_t time_ns = 0;

	for (guint i = 0; samples && i < samples->len; i++) {
		const struct sample *sample = &g_array_index(samples, struct sample, i);

		if (g_str_equal(sample->stack->frames[0]->lines[0].function, leaf))
			time_ns += sample->value;
	}
	return (time_ns + MS(1) / 2) / MS(1);
}

static int ms_in_causes(const char *leaf)
{
	int ms = 0;

	for (guint i = 0; i < world.stall.causes->len; i++)
		ms += ms_under(g_array_index(world.stall.causes, struct event, i).samples, leaf);
	return ms;
}

UNIT_TEST(the_causes_divide_a_stall_and_the_root_gets_what_the_others_waited)
{
	runs(2, 0, 100, "main;flush;encode");
	waits(2, spell_of(100, 800, REASON_IO, 3), "main;flush;ask")->flags = SPELL_ON_SOCKET;
	waits(3, spell_of(100, 800, REASON_DISK, 0), "main;commit");
	stall(spell_of(0, 800, REASON_LOCK, 2));
	expect_causes("held_lock:2:io:ask:800 replied:3:disk:commit:700");
	assert_int_equal(ms_in_causes("commit"), 700);
	assert_int_equal(ms_in_causes("encode"), 100);
	assert_int_equal(ms_in_causes("ask"), 0);
	assert_in_range(ms_under(world.blame, "commit"), 650, 760);
}

UNIT_TEST(a_holder_is_not_blamed_for_what_it_did_before_it_had_the_lock)
{
	struct spell wait = spell_of(0, 800, REASON_LOCK, 2);

	runs(2, 0, 500, "main;elsewhere");
	runs(2, 600, 800, "main;section");
	waits(2, spell_of(500, 600, REASON_LOCK, 3), "main;lock")->object = wait.object = 9;
	stall(wait);
	expect_causes("held_lock:2::section:200");
}

UNIT_TEST(a_newcomer_answers_only_for_the_time_since_the_last_release)
{
	struct spell wait = spell_of(0, 800, REASON_LOCK, 2);

	runs(2, 0, 800, "main;elsewhere");
	thread(2);
	wait.object = 9;
	wait.by.thread.busy_us = 2000;
	stall(wait);
	expect_causes("held_lock:2:::2");
	assert_int_equal(ms_under(world.blame, "elsewhere"), 0);
}

UNIT_TEST(a_thread_outside_the_targets_is_only_its_process)
{
	waits(2, spell_of(0, 800, REASON_IO, 3), "main;secret");
	thread(2)->is_target = false;
	stall(spell_of(0, 800, REASON_LOCK, 2));
	expect_causes("held_lock:0:::800");

	const struct event *cause = &g_array_index(world.stall.causes, struct event, 0);

	assert_null(cause->samples);
	assert_string_equal(labels_get(cause->labels, LABEL_PID), "2");
	assert_string_equal(labels_get(cause->labels, LABEL_THREAD), "");
}

UNIT_TEST(a_client_that_woke_an_idle_server_meanwhile_is_a_bystander)
{
	struct spell wait = spell_of(0, 800, REASON_IO, 2);

	runs(3, 0, 700, "main;other_client");
	thread(3);
	waits(2, spell_of(0, 700, REASON_POLL, 3), "main;loop")->flags = SPELL_AT_HOME;
	waits(2, spell_of(700, 799, REASON_POLL, 0), "main;loop")->flags = SPELL_AT_HOME;
	wait.by.thread.turn_us = 1000;
	stall(wait);
	expect_causes("woke:2:poll:loop:800");
}

static void proxy_is_woken_after(int busy_ms)
{
	struct spell wait = spell_of(0, 800, REASON_IO, 2);
	struct spell *last = waits(2, spell_of(795, 799, REASON_POLL, 3), "main;loop");

	runs(3, 0, 799, "main;render");
	thread(3);
	last->flags = SPELL_AT_HOME;
	last->by.thread.busy_us = busy_ms * 1000;
	wait.by.thread.turn_us = 1000;
	stall(wait);
}

UNIT_TEST(a_busy_proxy_leads_to_the_backend_that_began_with_the_request)
{
	proxy_is_woken_after(798);
	expect_causes("woke:2:poll:loop:800 woke:3::render:798");
}

UNIT_TEST(a_backend_that_began_before_the_request_is_not_named)
{
	proxy_is_woken_after(3000);
	expect_causes("woke:2:::800");
}

UNIT_TEST(a_timeout_has_no_cause_but_names_the_peer)
{
	struct spell wait = spell_of(0, 800, REASON_POLL, 0);

	wait.kind = ENDER_PEER;
	wait.flags = SPELL_TIMED_OUT;
	wait.by.peer = (struct peer){ { [15] = 1 }, GUINT16_TO_BE(5432) };
	stall(wait);
	expect_causes("");
	assert_string_equal(labels_get(world.stall.labels, LABEL_PEER), "[::1]:5432");
	assert_int_equal(world.blame->len, 0);
}

UNIT_TEST(a_preempted_holder_keeps_its_function)
{
	runs(2, 480, 800, "main;crunch");
	runs(3, 0, 480, "main;neighbour");
	waits(2, spell_of(0, 480, REASON_RUNQUEUE, 3), "main")->kind = ENDER_CPU;
	stall(spell_of(0, 800, REASON_LOCK, 2));
	expect_causes("held_lock:2:runqueue:crunch:800");
	assert_int_equal(ms_in_causes("crunch"), 800);
}

UNIT_TEST(time_with_no_sample_is_unsampled)
{
	runs(2, 0, 50, "main;glimpsed");
	thread(2);
	stall(spell_of(0, 800, REASON_LOCK, 2));
	assert_true(ms_in_causes(FRAME_UNSAMPLED) > 600);
}

UNIT_TEST(a_run_of_short_waits_goes_back_to_where_the_thread_has_forgotten)
{
	for (int ms = 500; ms < 800; ms += 300 / PAST_SPELLS) {
		struct spell *run = waits(2, spell_of(ms, ms + 50, REASON_DISK, 0), "main;flush");

		run->flags = SPELL_MERGED;
		run->waited_us = 45000;
	}
	runs(2, 0, 100, "main;encode");
	stall(spell_of(0, 800, REASON_LOCK, 2));
	assert_in_range(ms_in_causes("flush"), 690, 710);
}

static void add_open_thread(GHashTable *threads, uint32_t tid, uint32_t owner, const char *folded)
{
	AUTO(stack_unref) struct stack *stack = stack_of(folded);
	struct open_thread open = { .seen.past = { origin_of(tid), .is_target = true },
				    .seen.wait = spell_of(0, 2000, REASON_LOCK, 0),
				    .owner_tid = owner };

	open.seen.wait.flags = SPELL_ONGOING | SPELL_ON_MUTEX;
	evidence_add_stack(world.tools.evidence, tid, open.seen.wait.site, AT(2000), stack);
	g_hash_table_insert(threads, GUINT_TO_POINTER(tid), g_memdup2(&open, sizeof(open)));
}

static void wait_for_each_other(const char *first_stack)
{
	GHashTable *threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);

	add_open_thread(threads, WAITER, 2, first_stack);
	add_open_thread(threads, 2, WAITER, "main;credit;pthread_mutex_lock");
	evidence_set_open_threads(world.tools.evidence, threads);
	lose(REASON_LOCK, 0,
	     (struct count){ .samples = 1,
			     .value = MS(2000),
			     .longest = { .length_ns = MS(2000), .start_ns = AT(0) } });
}

UNIT_TEST(a_deadlock_is_its_cycle_and_keeps_it_when_its_process_is_killed)
{
	wait_for_each_other("main;debit;pthread_mutex_lock");
	for (int round = 0; round < 2; round++) {
		expect_causes("held_lock:2:lock:credit:2000 held_lock:1:lock:debit:2000");
		assert_string_equal(labels_get(world.stall.labels, LABEL_DEADLOCK), LABEL_TRUE);
		event_clear(&world.stall);
		lose(REASON_LOCK, 0,
		     (struct count){ .longest = { .length_ns = MS(3000), .end_ns = AT(3000) } });
	}
}

UNIT_TEST(an_owner_is_believed_only_of_a_lock_that_records_one)
{
	wait_for_each_other("main;debit;malloc;__lll_lock_wait_private");
	expect_causes("");
}

static void credit(uint32_t site, int ms, const char *folded)
{
	struct note_credit note = { .note = { .kind = NOTE_CREDIT,
					      .time_ns = AT(ms + TICK_MS / 2) },
				    .origin = origin_of(2),
				    .waiter_site = site,
				    .weight_ns = MS(TICK_MS) };

	runs(2, ms, ms + TICK_MS, folded);
	evidence_add_note(world.tools.evidence, &note);
}

UNIT_TEST(the_credits_of_a_lock_share_all_of_its_short_waits)
{
	for (int i = 0; i < 40; i++)
		credit(8, i * TICK_MS, i < 30 ? "main;rehash" : "main;lookup");
	lose(REASON_LOCK, 8, (struct count){ .value = MS(32000) });
	assert_int_equal(ms_under(world.blame, "rehash") + ms_under(world.blame, "lookup"), 32000);
	assert_in_range(ms_under(world.blame, "rehash"), 22000, 26000);
}

UNIT_TEST(a_few_credits_do_not_take_the_blame_for_all_replies)
{
	for (int i = 0; i < 4; i++)
		credit(8, i * TICK_MS, "main;parse");
	lose(REASON_IO, 8, (struct count){ .value = MS(1600) });
	assert_in_range(ms_under(world.blame, "parse"), 100, 300);
}

static void add_total(void *text, const char *cgroup, const char *reason G_GNUC_UNUSED,
		      const char *cause, uint64_t total_ns)
{
	g_string_append_printf(text, "%s<%s=%d", cgroup, cause, (int)(total_ns / MS(1)));
}

static void expect_totals(const char *shown, const char *expected)
{
	g_auto(GStrv) names = g_strsplit(shown, " ", -1);
	g_autoptr(GHashTable) cgroups = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) found = g_string_new("");

	for (char **name = names; *name; name++)
		g_hash_table_add(cgroups, *name);
	blame_counter_read(world.counter, cgroups, add_total, found);
	assert_string_equal(found->str, expected);
}

UNIT_TEST(the_counter_starts_at_zero_and_names_only_cgroups_that_have_series)
{
	credit(8, 0, "main;rehash");
	lose(REASON_LOCK, 8, (struct count){ .value = MS(3200) });
	expect_totals("/1", "/1<[other]=0");
	expect_totals("/1", "/1<[other]=3200");
	expect_totals("/2", "");
	blame_counter_add(world.counter, world.blame);
	expect_totals("/1 /2", "/1</2=0");
}

#define CAUSES_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CAUSES_TEST(the_causes_divide_a_stall_and_the_root_gets_what_the_others_waited),
		CAUSES_TEST(a_holder_is_not_blamed_for_what_it_did_before_it_had_the_lock),
		CAUSES_TEST(a_newcomer_answers_only_for_the_time_since_the_last_release),
		CAUSES_TEST(a_thread_outside_the_targets_is_only_its_process),
		CAUSES_TEST(a_client_that_woke_an_idle_server_meanwhile_is_a_bystander),
		CAUSES_TEST(a_busy_proxy_leads_to_the_backend_that_began_with_the_request),
		CAUSES_TEST(a_backend_that_began_before_the_request_is_not_named),
		CAUSES_TEST(a_timeout_has_no_cause_but_names_the_peer),
		CAUSES_TEST(a_preempted_holder_keeps_its_function),
		CAUSES_TEST(time_with_no_sample_is_unsampled),
		CAUSES_TEST(a_run_of_short_waits_goes_back_to_where_the_thread_has_forgotten),
		CAUSES_TEST(a_deadlock_is_its_cycle_and_keeps_it_when_its_process_is_killed),
		CAUSES_TEST(an_owner_is_believed_only_of_a_lock_that_records_one),
		CAUSES_TEST(the_credits_of_a_lock_share_all_of_its_short_waits),
		CAUSES_TEST(a_few_credits_do_not_take_the_blame_for_all_replies),
		CAUSES_TEST(the_counter_starts_at_zero_and_names_only_cgroups_that_have_series),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
