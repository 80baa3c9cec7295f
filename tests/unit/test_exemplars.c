/* The policy, on a made-up host whose clock moves a window at a time. */
#include "tests/unit/unit.h"

#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/formats/metrics/exposition.h"
#include "exporter/sinks/exemplars/exemplars.h"
#include "tests/protos/prometheus.pb-c.h"

#define WINDOW_SECONDS 10
#define WINDOW_NS (WINDOW_SECONDS * NS_PER_SECOND)
#define EPOCH_NS (1700000000 * NS_PER_SECOND)
#define CGROUPS 40

enum {
	USAGE,
	THROTTLED,
	WAITS
};

static const struct metric_family families[] = {
	[USAGE] = { "usage_total", METRIC_COUNTER, "Usage.", { "cgroup" }, true },
	[THROTTLED] = { "throttled_total", METRIC_COUNTER, "Throttling.", { "cgroup" }, true },
	[WAITS] = { "waits", METRIC_HISTOGRAM, "Waits.", { "cgroup" }, true },
	{ 0 },
};

struct host {
	struct exemplars *exemplars;
	int64_t now_ns;
	char paths[CGROUPS][8];
	double rates[CGROUPS][2], totals[CGROUPS][2];
	unsigned int samples; /* that each busy cgroup has in a window */
	struct snapshot *reading;
	struct window *window; /* in progress */
};

static struct snapshot *collect(struct host *host, enum snapshot_purpose purpose)
{
	struct metric_sink *sink = sink_new(families, purpose);
	struct error fault;

	for (int i = 0; i < CGROUPS; i++) {
		struct profile_link link = { "cpu", host->paths[i], .busy_rate = 0.05 };
		const char *const *labels = METRIC_LABELS(host->paths[i]);

		metric_add_linked(sink, USAGE, labels, host->totals[i][USAGE], &link);
		link.stall = true;
		metric_add_linked(sink, THROTTLED, labels, host->totals[i][THROTTLED], &link);
		link.type = "offcpu";
		metric_add_histogram(sink, WAITS, labels, &(struct metric_histogram){ 0 }, &link);
	}
	return sink_finish(sink, &fault);
}

static void begin_window(struct host *host)
{
	struct window_type types[] = { { "cpu", NS_PER_SECOND / 19, 0 }, { "offcpu", 0, 0 } };

	window_unref(host->window);
	host->window = window_new(host->now_ns, host->now_ns + WINDOW_NS);
	g_array_append_vals(host->window->types, types, G_N_ELEMENTS(types));
}

static struct host *host_make(unsigned int per_minute)
{
	struct host *host = g_new0(struct host, 1);

	host->exemplars = exemplars_new(per_minute, "http://h/?id=");
	host->now_ns = EPOCH_NS;
	host->samples = 10;
	for (int i = 0; i < CGROUPS; i++)
		g_snprintf(host->paths[i], sizeof(host->paths[i]), "/%d", i);
	host->reading = collect(host, SNAPSHOT_READING);
	begin_window(host);
	return host;
}

static void host_destroy(struct host *host)
{
	exemplars_free(host->exemplars);
	snapshot_unref(host->reading);
	window_unref(host->window);
	g_free(host);
}

DEFINE_AUTO(struct host, host_destroy)
#define HOST(per_minute) AUTO(host_destroy) struct host *host = host_make(per_minute)

static struct stack *any_stack(void)
{
	struct frame *frame = frame_new_marker("f");

	return stack_new(&frame, 1);
}

/* Call it for the longest first. A longer stall ends earlier in its window. */
static void stall(struct host *host, int cgroup, int ms)
{
	struct event added = {
		.end_ns = host->window->end_ns - ms * NS_PER_MS,
		.duration_ns = ms * NS_PER_MS,
		.type = "offcpu",
		.labels = LABELS_NEW({ LABEL_CGROUP, host->paths[cgroup] }),
		.stack = any_stack(),
	};

	g_array_append_val(host->window->events, added);
}

static void finish_window(struct host *host)
{
	AUTO(snapshot_unref) struct snapshot *before = host->reading;

	for (int i = 0; i < CGROUPS; i++) {
		host->totals[i][USAGE] += host->rates[i][USAGE] * WINDOW_SECONDS;
		host->totals[i][THROTTLED] += host->rates[i][THROTTLED] * WINDOW_SECONDS;
		if (!host->samples || !host->rates[i][USAGE])
			continue;

		struct sample sample = {
			.type = "cpu",
			.labels = LABELS_NEW({ LABEL_CGROUP, host->paths[i] }),
			.stack = any_stack(),
			.count = host->samples,
		};

		g_array_append_val(host->window->samples, sample);
	}
	host->now_ns += WINDOW_NS;
	host->reading = collect(host, SNAPSHOT_READING);
	host->reading->start_ns = host->window->start_ns + NS_PER_MS;
	host->reading->end_ns = host->window->end_ns + NS_PER_MS;
	snapshot_set_rates(host->reading, before, WINDOW_SECONDS);
}

static void pass(struct host *host, int seconds)
{
	for (; seconds > 0; seconds -= WINDOW_SECONDS) {
		finish_window(host);
		exemplars_add_reading(host->exemplars, host->reading, host->now_ns);
		exemplars_add_window(host->exemplars, host->window, host->now_ns);
		begin_window(host);
	}
}

static struct exemplar shown(struct host *host, int family, int cgroup, unsigned int slot)
{
	g_autoptr(GHashTable) all = exemplars_shown(host->exemplars, host->now_ns);
	const struct series_exemplars *found =
		g_hash_table_lookup(all, host->reading->series[family]->pdata[cgroup]);

	return found ? found->slots[slot] : (struct exemplar){ 0 };
}

static double shown_rate(struct host *host, int family, int cgroup)
{
	return shown(host, family, cgroup, 0).value;
}

static struct exemplar shown_stall(struct host *host, int cgroup, int ms)
{
	return shown(host, WAITS, cgroup, classic_bucket_of(ms / 1000.0));
}

static unsigned int series_shown(struct host *host)
{
	g_autoptr(GHashTable) all = exemplars_shown(host->exemplars, host->now_ns);

	return g_hash_table_size(all);
}

UNIT_TEST(an_exemplar_waits_for_its_reading_and_its_window_in_either_order)
{
	HOST(12);

	host->rates[0][USAGE] = 0.5;
	host->rates[1][USAGE] = 0.01;
	finish_window(host);
	exemplars_add_reading(host->exemplars, host->reading, host->now_ns);
	assert_int_equal(series_shown(host), 0);
	exemplars_add_window(host->exemplars, host->window, host->now_ns);
	assert_int_equal(series_shown(host), 1);
	assert_true(shown_rate(host, USAGE, 0) == 0.5);
	assert_int_equal(shown(host, USAGE, 0, 0).timestamp_ms, EPOCH_NS / NS_PER_MS + 5000);

	begin_window(host);
	host->rates[2][USAGE] = 1;
	finish_window(host);
	exemplars_add_window(host->exemplars, host->window, host->now_ns);
	assert_int_equal(series_shown(host), 1);
	exemplars_add_reading(host->exemplars, host->reading, host->now_ns);
	assert_int_equal(series_shown(host), 2);
}

UNIT_TEST(a_late_reading_serves_every_window_that_it_covers)
{
	HOST(12);
	int64_t start_ns = host->now_ns;

	for (int cgroup = 0; cgroup < 2; cgroup++) {
		stall(host, cgroup, 300);
		finish_window(host);
		exemplars_add_window(host->exemplars, host->window, host->now_ns);
		begin_window(host);
	}
	host->reading->start_ns = start_ns;
	exemplars_add_reading(host->exemplars, host->reading, host->now_ns);
	assert_true(shown_stall(host, 0, 300).value == 0.3);
	assert_true(shown_stall(host, 1, 300).value == 0.3);
}

UNIT_TEST(a_profile_is_never_empty_and_rarely_thin)
{
	HOST(12);

	host->rates[0][USAGE] = 1;
	host->samples = 0;
	pass(host, 30);
	host->samples = 1;
	g_array_set_size(host->window->types, 0);
	pass(host, 10);
	assert_int_equal(series_shown(host), 0);

	host->rates[1][USAGE] = 1;
	pass(host, 10);
	assert_true(shown_rate(host, USAGE, 0) == 1 && shown_rate(host, USAGE, 1) == 0);
	pass(host, 10);
	assert_true(shown_rate(host, USAGE, 1) == 1);
}

UNIT_TEST(a_steady_counter_is_frozen_then_withdrawn_then_refreshed)
{
	HOST(12);

	host->rates[0][USAGE] = 1;
	pass(host, 10);

	int64_t first_ms = shown(host, USAGE, 0, 0).timestamp_ms;

	pass(host, 290);
	assert_int_equal(shown(host, USAGE, 0, 0).timestamp_ms, first_ms);
	pass(host, 10);
	assert_int_equal(series_shown(host), 0);
	pass(host, 300);
	assert_int_equal(shown(host, USAGE, 0, 0).timestamp_ms, first_ms + 600000);
}

UNIT_TEST(a_spike_is_held_for_two_minutes)
{
	const double rates[] = { 1, 4, 0, 2 };
	HOST(12);

	for (size_t i = 0; i < G_N_ELEMENTS(rates); i++) {
		host->rates[0][USAGE] = rates[i];
		pass(host, 10);
	}
	assert_true(shown_rate(host, USAGE, 0) == 4);
	host->rates[0][USAGE] = 0;
	pass(host, 100);
	host->rates[0][USAGE] = 2;
	pass(host, 10);
	assert_true(shown_rate(host, USAGE, 0) == 2);
}

UNIT_TEST(a_new_series_has_a_rate_unless_it_is_plainly_old)
{
	struct error fault;
	AUTO(snapshot_unref)
	struct snapshot *empty = sink_finish(sink_new(families, SNAPSHOT_READING), &fault);
	HOST(12);

	host->totals[0][USAGE] = 5;
	host->totals[1][USAGE] = 1e6;

	AUTO(snapshot_unref) struct snapshot *reading = collect(host, SNAPSHOT_READING);
	struct series **series = (struct series **)reading->series[USAGE]->pdata;

	snapshot_set_rates(reading, empty, WINDOW_SECONDS);
	assert_true(series[0]->rate == 0.5 && series[1]->rate == 0);
}

UNIT_TEST(half_of_the_budget_is_kept_for_stalls_and_throttling)
{
	HOST(12);

	for (int i = 0; i < CGROUPS; i++)
		host->rates[i][USAGE] = 1 + i;
	pass(host, 50);
	assert_int_equal(series_shown(host), 6);
	assert_true(shown_rate(host, USAGE, CGROUPS - 1) == CGROUPS);

	host->rates[3][THROTTLED] = 0.5;
	for (int i = 0; i < CGROUPS; i++)
		stall(host, i, i < 2 ? 300 : 50);
	pass(host, 10);
	assert_true(shown_rate(host, THROTTLED, 3) == 0.5);
	assert_int_equal(series_shown(host), 6 + 2 + 3);

	for (int i = 0; i < CGROUPS; i++)
		stall(host, i, 900);
	pass(host, 10);
	/* The first six are a minute old, and all that they have freed goes to long stalls. */
	for (int i = 0; i < CGROUPS; i++)
		assert_int_equal(shown_stall(host, i, 900).value == 0.9, i < 12 - 2 - 3);
}

UNIT_TEST(a_long_stall_wins_over_any_background)
{
	HOST(12);

	for (int window = 0; window < 200; window++) {
		int victim = window / 5;

		if (window % 5 == 4)
			stall(host, victim, 300);
		for (int i = 0; i < CGROUPS; i++) {
			host->rates[i][USAGE] = host->rates[i][THROTTLED] = 1 + (i + window) % 3;
			stall(host, i, i < 10 ? 50 : 5);
		}
		pass(host, 10);
		if (window % 5 == 4) {
			assert_true(shown_stall(host, victim, 300).value == 0.3);
			assert_int_equal(shown_stall(host, victim, 300).timestamp_ms,
					 host->now_ns / NS_PER_MS - 300);
		}
	}
}

UNIT_TEST(the_worst_recent_stall_is_shown)
{
	HOST(12);

	for (int window = 0; window < 10; window++) {
		stall(host, 0, 300 + window);
		pass(host, 10);
	}
	assert_true(shown_stall(host, 0, 300).value == 0.3);

	stall(host, 0, 330);
	pass(host, 10);
	assert_true(shown_stall(host, 0, 300).value == 0.33);

	stall(host, 0, 500);
	pass(host, 70);
	stall(host, 0, 400);
	pass(host, 70);
	assert_true(shown_stall(host, 0, 300).value == 0.5);

	/* However often they repeat, an old one gives way. */
	for (int window = 0; window < 360; window++) {
		stall(host, 0, 300);
		pass(host, 10);
		assert_in_range(host->now_ns / NS_PER_MS - shown_stall(host, 0, 300).timestamp_ms,
				0, 140000);
	}
}

UNIT_TEST(timestamps_do_not_follow_the_clock_back)
{
	HOST(12);

	stall(host, 0, 50);
	pass(host, 10);
	host->window->start_ns -= 6 * WINDOW_NS;
	host->window->end_ns -= 6 * WINDOW_NS;
	stall(host, 0, 300);
	pass(host, 10);
	assert_int_equal(shown_stall(host, 0, 300).timestamp_ms, 0);
}

UNIT_TEST(protobuf_lists_exemplars_by_time_and_puts_the_longest_on_a_bucket)
{
	HOST(12);

	stall(host, 0, 250);
	pass(host, 10);
	stall(host, 0, 2000);
	stall(host, 0, 30);
	pass(host, 10);

	AUTO(snapshot_unref) struct snapshot *scrape = collect(host, SNAPSHOT_SCRAPE);
	g_autoptr(GHashTable) all = exemplars_shown(host->exemplars, host->now_ns);
	g_autoptr(GString) out = g_string_new(NULL);
	const size_t length_bytes = 2;

	delimited_add_family(
		&(struct exposition){ EXPOSITION_PROTOBUF, out, all, .url_prefix = "u" },
		&families[WAITS], scrape->series[WAITS]);

	Prom__Family *family = prom__family__unpack(NULL, out->len - length_bytes,
						    (uint8_t *)out->str + length_bytes);
	const Prom__Histogram *histogram = family->metrics[0]->histogram;

	assert_int_equal(histogram->n_exemplars, 3);
	assert_true(histogram->exemplars[0]->value == 0.25 && histogram->exemplars[1]->value == 2);
	assert_string_equal(histogram->exemplars[0]->labels[1]->value + 1,
			    shown_stall(host, 0, 250).id.text);
	assert_true(classic_bounds[classic_bucket_of(0.25)].seconds == 0.25);
	for (size_t i = 0; i < histogram->n_buckets; i++)
		assert_int_equal(histogram->buckets[i]->exemplar != NULL,
				 histogram->buckets[i]->upper_bound == 4);
	prom__family__free_unpacked(family, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_exemplar_waits_for_its_reading_and_its_window_in_either_order),
		cmocka_unit_test(a_late_reading_serves_every_window_that_it_covers),
		cmocka_unit_test(a_profile_is_never_empty_and_rarely_thin),
		cmocka_unit_test(a_steady_counter_is_frozen_then_withdrawn_then_refreshed),
		cmocka_unit_test(a_spike_is_held_for_two_minutes),
		cmocka_unit_test(a_new_series_has_a_rate_unless_it_is_plainly_old),
		cmocka_unit_test(half_of_the_budget_is_kept_for_stalls_and_throttling),
		cmocka_unit_test(a_long_stall_wins_over_any_background),
		cmocka_unit_test(the_worst_recent_stall_is_shown),
		cmocka_unit_test(timestamps_do_not_follow_the_clock_back),
		cmocka_unit_test(protobuf_lists_exemplars_by_time_and_puts_the_longest_on_a_bucket),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
