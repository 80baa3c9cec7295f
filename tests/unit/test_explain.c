/* Explanations of made-up histories, in which every amount has noise. */
#include <ftw.h>
#include <math.h>
#include <stdio.h>

#include "exporter/base/json.h"
#include "exporter/formats/findings.h"
#include "tests/store/windows.h"
#include "tests/unit/unit.h"

#define WINDOW 10
/* Most scenes are calm until then, and last for 20 s more. */
#define ONSET 400
#define LAST_20_S RANGE, AT(ONSET), AT(ONSET + 20)

#define CART .cgroup = "/shop/cart", .comm = "cart"
#define WEB .cgroup = "/shop/web", .comm = "web"
#define BATCH .cgroup = "/batch", .comm = "batch"

struct stage {
	struct window *window;
	int64_t second;
	GRand *rand;
	bool has_begun;
	double traffic; /* the scene may change it before it calls serve() */
	const char *build;
};

/* Takes seconds for each second. They vary by a fifth, and CPU time has sampling error too. */
static struct sample *spend_as(struct stage *stage, const char *folded, double rate,
			       struct whose whose)
{
	double seconds = (double)(stage->window->end_ns - stage->window->start_ns) / NS_PER_SECOND;
	double count = rate * seconds * 100 * g_rand_double_range(stage->rand, 0.8, 1.2);

	count = MAX(count + sqrt(3 * count) * g_rand_double_range(stage->rand, -1, 1), 0);

	struct sample sample = make_sample(make_stack(folded, 0), count, whose);

	sample.value = sample.count * PERIOD_NS;
	g_array_append_val(stage->window->samples, sample);
	return &g_array_index(stage->window->samples, struct sample,
			      stage->window->samples->len - 1);
}

#define spend(stage, folded, rate, ...) spend_as(stage, folded, rate, (struct whose){ __VA_ARGS__ })

static void relabel(struct sample *sample, const char *key, const char *value)
{
	AUTO(labels_unref) struct labels *old = sample->labels;

	sample->labels = LABELS_WITH(old, { key, value });
}

/* The victim waits in `place`, and that is blamed on the stack `culprit` of `cause`. */
static void suffer(struct stage *stage, const char *place, double rate, struct whose victim,
		   const char *culprit, struct whose cause)
{
	spend_as(stage, place, rate, victim);
	victim.type = blame_type.name;
	victim.other = (struct label){ LABEL_CAUSE_CGROUP, cause.cgroup };
	relabel(spend_as(stage, culprit, rate, victim), LABEL_CAUSE_COMM, cause.comm);
}

static void add_host_time(struct stage *stage, const char *reason, const char *core, double rate)
{
	struct sample *sample = spend(stage, reason, 0, .type = host_type.name);

	labels_unref(sample->labels);
	sample->labels = LABELS_NEW({ LABEL_REASON, reason }, { LABEL_CORE, core });
	sample->value = rate * (stage->window->end_ns - stage->window->start_ns);
}

/* A service's steady work, with a rare blip at a lock. */
static void serve(struct stage *stage, struct whose whose)
{
	g_autofree char *parse = g_strdup_printf("main@%s;serve;parse;hash", stage->build);

	spend_as(stage, parse, 0.05 * stage->traffic, whose);
	spend_as(stage, "main;serve;render;hash", 0.03 * stage->traffic, whose);
	spend_as(stage, "main;serve;render;layout", 0.1 * stage->traffic, whose);
	spend_as(stage, "main;housekeep", 0.02, whose);
	whose.reason = "lock";
	spend_as(stage, "main;serve;look_up",
		 stage->traffic * (g_rand_double(stage->rand) < 0.15 ? 0.05 : 0.005), whose);
	whose.reason = "poll";
	relabel(spend_as(stage, "main;next_request", 4, whose), LABEL_IDLE, LABEL_TRUE);
	whose.type = wakeups_type.name;
	whose.reason = wakeups_type.reasons[0];

	struct sample *wakeups = spend_as(stage, "[woken]", 10 * stage->traffic, whose);

	wakeups->value = wakeups->count;
}

static void calm(struct stage *stage)
{
	serve(stage, (struct whose){ CART });
	serve(stage, (struct whose){ WEB });
}

struct recording {
	char *path;
	struct history *history;
};

static int remove_entry(const char *path, const struct stat *stat G_GNUC_UNUSED,
			int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
	return remove(path);
}

static void recording_clear(struct recording *recording)
{
	history_free(recording->history);
	nftw(recording->path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	g_free(recording->path);
}

#define RECORDING __attribute__((cleanup(recording_clear))) struct recording

struct script {
	void (*scene)(struct stage *stage);
	int64_t end, onset, window; /* each has a default */
	struct span gap;	    /* in seconds */
};

/* Whatever is asked of the result comes from the disk, as after a restart. */
static struct recording record_script(struct script script)
{
	static const char *const types[] = { "blame", "wakeups", "host", "cycles", "instructions" };
	g_autoptr(GAsyncQueue) kept = g_async_queue_new();
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	struct recording recording = { .path = g_mkdtemp(
					       g_strdup("/dev/shm/cpulens-test-XXXXXX")) };
	struct history_options options = { recording.path, 30 * DAY * NS_PER_SECOND, 1 << 30,
					   .on_kept = push_kept, .context = kept };
	int64_t length = script.window ?: WINDOW;

	assert_int_equal(history_new(&options, &recording.history, &(struct error){}), 0);
	for (int64_t second = 0; second < (script.end ?: ONSET + 20); second += length) {
		AUTO(window_unref) struct window *window = make_window(second, second + length);

		if (span_holds(script.gap, second))
			continue;
		for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
			g_array_append_vals(window->types,
					    &(struct window_type){ .name = types[i] }, 1);
		script.scene(&(struct stage){ window, second, rand,
					      second >= (script.onset ?: ONSET), 1, "b1" });
		history_add(recording.history, window);
		g_async_queue_pop(kept);
	}
	history_free(recording.history);
	options = (struct history_options){ recording.path, .read_only = true };
	assert_int_equal(history_new(&options, &recording.history, &(struct error){}), 0);
	return recording;
}

#define record(...) record_script((struct script){ .scene = __VA_ARGS__ })

G_GNUC_PRINTF(2, 3) static cJSON *explained(struct recording recording, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *query = g_strdup_vprintf(format, args);
	va_end(args);

	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_EXPLAIN, time_ns(1000 * DAY));
	AUTO(explanation_free) struct explanation *explanation = NULL;
	struct error err;

	if (parse_request(request, query, &err) < 0 ||
	    explain(&(struct query_sources){ .history = recording.history }, request, &explanation,
		    &err) < 0)
		fail_msg("%s", err.message);

	g_autoptr(GBytes) bytes = findings_json(explanation, "");

	return cJSON_ParseWithLength(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static const char *text_in(const cJSON *json, const char *name)
{
	return cJSON_GetStringValue(cJSON_GetObjectItem(json, name)) ?: "-";
}

/* Each finding's kind, cgroup and function. */
static char *outline(const cJSON *reply)
{
	GString *out = g_string_new(NULL);
	const cJSON *finding;

	cJSON_ArrayForEach(finding, cJSON_GetObjectItem(reply, "findings"))
		g_string_append_printf(out, "%s%s %s %s", out->len ? ", " : "",
				       text_in(finding, "kind"), text_in(finding, "cgroup"),
				       text_in(finding, "function"));
	return g_string_free(out, false);
}

/* Takes over the reply, which must have that outline if one is given, and `part` somewhere in its
 * text. */
static void assert_reply(cJSON *reply, const char *expected, const char *part)
{
	g_autofree char *found = outline(reply), *text = cJSON_PrintUnformatted(reply);

	cJSON_Delete(reply);
	if (!g_str_equal(found, expected ?: found) || !strstr(text, part))
		fail_msg("wanted \"%s\" with \"%s\" in: %s", expected ?: "", part, text);
}

static void assert_scene(void (*scene)(struct stage *stage), const char *expected, const char *part)
{
	RECORDING recording = record(scene);

	assert_reply(explained(recording, LAST_20_S), expected, part);
}

static void slower_helper(struct stage *stage)
{
	calm(stage);
	if (stage->has_begun)
		spend(stage, "main;serve;render;hash", 0.3, CART);
}

UNIT_TEST(a_shared_helper_that_grew_is_named_with_its_caller)
{
	assert_scene(slower_helper, "cpu /shop/cart hash", "in hash (called from render)");
}

static void more_traffic(struct stage *stage)
{
	stage->traffic = stage->has_begun ? 3 : 1;
	serve(stage, (struct whose){ CART });
}

UNIT_TEST(more_traffic_is_no_regression)
{
	assert_scene(more_traffic, "load /shop/cart render", "times as often");
}

static void regression_under_more_traffic(struct stage *stage)
{
	more_traffic(stage);
	if (stage->has_begun)
		spend(stage, "main;serve;parse;validate", 0.5, CART);
}

UNIT_TEST(more_traffic_hides_no_regression)
{
	assert_scene(regression_under_more_traffic, "cpu /shop/cart validate", "");
}

/* A lock's holder burns CPU, which fills a quota, and keeps a client waiting. */
static void echoing_lock(struct stage *stage)
{
	const char *holder = "main;flush_prices";

	calm(stage);
	if (!stage->has_begun)
		return;
	spend(stage, holder, 0.6, CART);
	suffer(stage, "main;serve;look_up", 2, (struct whose){ CART, .reason = "lock" }, holder,
	       (struct whose){ CART });
	suffer(stage, holder, 0.4, (struct whose){ CART, .reason = "throttled" },
	       "main;serve;render;layout", (struct whose){ CART });
	suffer(stage, "main;serve;ask_cart", 3, (struct whose){ WEB, .reason = "io" }, holder,
	       (struct whose){ CART });
}

UNIT_TEST(an_incident_and_its_echoes_are_one_finding)
{
	assert_scene(echoing_lock, "lock /shop/cart flush_prices",
		     "/profile?type=blame&cgroup=/shop/cart&comm=cart&reason=lock&from=");
}

static void two_incidents(struct stage *stage)
{
	echoing_lock(stage);
	if (stage->has_begun)
		spend(stage, "main;serve;save", 0.5, WEB, .reason = "disk");
}

UNIT_TEST(two_incidents_are_two_findings)
{
	assert_scene(two_incidents, "lock /shop/cart flush_prices, disk /shop/web save", "");
}

static void neighbour(struct stage *stage)
{
	calm(stage);
	if (!stage->has_begun)
		return;
	spend(stage, "main;compress", 1, BATCH);
	suffer(stage, "main;serve", 0.8, (struct whose){ CART, .reason = "runqueue" },
	       "main;compress", (struct whose){ BATCH });
}

static void harmless_newcomer(struct stage *stage)
{
	calm(stage);
	if (stage->has_begun)
		spend(stage, "main;compress", 1, BATCH);
}

UNIT_TEST(a_new_program_is_a_neighbour_if_others_wait_for_it)
{
	assert_scene(neighbour, "neighbour /shop/cart compress",
		     "that compress (called from main) of batch had");
	assert_scene(harmless_newcomer, "new /batch compress", "is new");
}

static void rollout(struct stage *stage)
{
	stage->build = stage->has_begun ? "b2" : "b1";
	serve(stage,
	      (struct whose){ .cgroup = stage->has_begun ? "/pod2" : "/pod1", .comm = "cart" });
}

static void bad_rollout(struct stage *stage)
{
	rollout(stage);
	if (stage->has_begun)
		spend(stage, "main;serve;audit", 0.4, .cgroup = "/pod2", .comm = "cart");
}

UNIT_TEST(a_rollout_is_compared_with_what_it_replaced)
{
	assert_scene(rollout, "build /pod2 -", "a new build of /bin/app");
	assert_scene(bad_rollout, "cpu /pod2 audit", "a new build of /bin/app");
}

static void slower_memory(struct stage *stage)
{
	double slowness = stage->has_begun ? 2.5 : 1;

	spend(stage, "main;scan", 0.3 * slowness, CART);
	spend(stage, "main;scan", 3 * slowness, CART, .type = "cycles");
	spend(stage, "main;scan", 6, CART, .type = "instructions");
}

UNIT_TEST(the_same_instructions_in_more_cycles_are_a_fall_in_ipc)
{
	assert_scene(slower_memory, "ipc /shop/cart scan", "instructions a cycle");
}

static void stolen_time(struct stage *stage)
{
	calm(stage);
	add_host_time(stage, "used", "0", 0.4);
	add_host_time(stage, "steal", "0", stage->has_begun ? 0.4 : 0.01);
}

static void short_memory(struct stage *stage)
{
	calm(stage);
	add_host_time(stage, "memory_pressure", NULL, stage->has_begun ? 0.3 : 0);
}

/* The work is the same, but it has all moved to one core. */
static void one_hot_core(struct stage *stage)
{
	spend(stage, "main;poll_card", stage->has_begun ? 0.96 : 0.48, CART, .cpu = 1);
	spend(stage, "main;poll_card", stage->has_begun ? 0 : 0.48, CART, .cpu = 0);
	add_host_time(stage, "used", "1", stage->has_begun ? 0.98 : 0.5);
	add_host_time(stage, "used", "0", stage->has_begun ? 0.02 : 0.5);
}

UNIT_TEST(the_hosts_own_times_are_findings)
{
	RECORDING recording = record(stolen_time);

	assert_reply(explained(recording, LAST_20_S), "steal - -", "type=host&reason=steal");
	assert_reply(explained(recording, RANGE "&cgroup=/shop", AT(ONSET), AT(ONSET + 20)),
		     "steal - -", "");
	assert_scene(short_memory, "memory - -", "reason=memory_pressure");
	assert_scene(one_hot_core, "core /shop/cart poll_card", "CPU 1 was busy");
}

UNIT_TEST(an_unchanged_host_has_no_findings)
{
	RECORDING recording = record(calm, .end = ONSET + 100 * 20);
	int n_alarms = 0;

	for (int64_t second = ONSET; second < ONSET + 100 * 20; second += 20) {
		AUTO(cJSON_Delete)
		cJSON *reply = explained(recording, RANGE, AT(second), AT(second + 20));

		n_alarms += cJSON_GetArraySize(cJSON_GetObjectItem(reply, "findings")) > 0;
	}
	assert_in_range(n_alarms, 0, 5);
}

static void assert_time(const cJSON *reply, const char *name, int64_t second)
{
	g_autofree char *expected = clock_format(time_ns(second));

	assert_string_equal(text_in(reply, name), expected);
}

UNIT_TEST(the_base_ends_where_the_incident_began)
{
	RECORDING recording = record(slower_helper, .end = 2 * ONSET);
	cJSON *reply = explained(recording, RANGE, AT(2 * ONSET - 20), AT(2 * ONSET));

	assert_time(reply, "base_to", ONSET);
	assert_reply(reply, "cpu /shop/cart hash", "");
}

static void past_incident(struct stage *stage)
{
	stage->has_begun &= stage->second < ONSET + 60;
	echoing_lock(stage);
}

UNIT_TEST(with_no_range_the_last_change_is_found)
{
	RECORDING recording = record(past_incident, .end = 2 * ONSET);
	RECORDING unchanged = record(calm);
	cJSON *reply = explained(recording, "%s", "");

	assert_time(reply, "from", ONSET);
	assert_time(reply, "to", ONSET + 60);
	assert_reply(reply, "lock /shop/cart flush_prices", "");
	assert_reply(explained(unchanged, "%s", ""), "", "No change stands out");
}

/* The traffic follows the time of day, and swings far more than the function has grown. */
static void two_days(struct stage *stage)
{
	stage->traffic = 1 + 0.8 * sin(2 * M_PI * stage->second / DAY);
	calm(stage);
	if (stage->has_begun)
		spend(stage, "main;serve;parse;validate", 0.03 * stage->traffic, CART);
}

UNIT_TEST(a_day_is_compared_with_the_day_before)
{
	RECORDING recording = record(two_days, .end = 2 * DAY, .onset = DAY, .window = 600);

	assert_reply(explained(recording, RANGE "&base_from=" TIME "&base_to=" TIME, AT(DAY),
			       AT(2 * DAY), AT(0), AT(DAY)),
		     "cpu /shop/cart validate", "");
}

UNIT_TEST(thin_evidence_and_gaps_are_noted)
{
	RECORDING recording = record(calm, .gap = { 100, 200 });

	assert_reply(explained(recording, RANGE, AT(0), AT(20)), "", "too thin");
	assert_reply(explained(recording, RANGE, AT(20), AT(40)), NULL, "a base of 20 s");
	assert_reply(explained(recording, RANGE, AT(80), AT(220)), NULL,
		     "The range has gaps: 100 of its 140 s");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_shared_helper_that_grew_is_named_with_its_caller),
		cmocka_unit_test(more_traffic_is_no_regression),
		cmocka_unit_test(more_traffic_hides_no_regression),
		cmocka_unit_test(an_incident_and_its_echoes_are_one_finding),
		cmocka_unit_test(two_incidents_are_two_findings),
		cmocka_unit_test(a_new_program_is_a_neighbour_if_others_wait_for_it),
		cmocka_unit_test(a_rollout_is_compared_with_what_it_replaced),
		cmocka_unit_test(the_same_instructions_in_more_cycles_are_a_fall_in_ipc),
		cmocka_unit_test(the_hosts_own_times_are_findings),
		cmocka_unit_test(an_unchanged_host_has_no_findings),
		cmocka_unit_test(the_base_ends_where_the_incident_began),
		cmocka_unit_test(with_no_range_the_last_change_is_found),
		cmocka_unit_test(a_day_is_compared_with_the_day_before),
		cmocka_unit_test(thin_evidence_and_gaps_are_noted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
