/* A plugin that takes its name and its behaviour from the name of its file, such as hang.so. */
#include <cpulens/collector.h>
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	COUNTER,
	GAUGE,
	HISTOGRAM,
	FAMILIES
};

static char name[64], family_names[FAMILIES][96];
static unsigned int runs, windows;

static struct metric_family families[FAMILIES + 1] = {
	{ family_names[COUNTER], METRIC_COUNTER, "A \"count\",\nof \\ things.", { "key" }, true },
	{ family_names[GAUGE], METRIC_GAUGE, "A level.", { "key" }, false },
	{ family_names[HISTOGRAM], METRIC_HISTOGRAM, "Durations.", { "key" }, true },
};

enum {
	COUNT,
	LABEL,
	SENSOR,
};

static struct collector_flag flags[COLLECTOR_MAX_FLAGS + 2] = {
	[COUNT] = { .name = "count",
		    .help = "How many.",
		    .type = FLAG_COUNT,
		    .default_value = "3",
		    .min = "1",
		    .max = "9" },
	[LABEL] = { .name = "label", .help = "What to call it." },
	[SENSOR] = { .name = "sensor",
		     .help = "What to read.",
		     .placeholder = "FILE",
		     .max_values = 2 },
	{ .name = "fast",
	  .help = "Whether to hurry.",
	  .type = FLAG_SWITCH,
	  .default_value = "true" },
	{ .name = "max-age",
	  .help = "How old.",
	  .type = FLAG_DURATION,
	  .default_value = "1m",
	  .max = "1h" },
	{ .name = "buffer", .help = "How large.", .type = FLAG_SIZE, .default_value = "1KB" },
};

static bool is(const char *behaviour)
{
	return strcmp(name, behaviour) == 0;
}

static void hang_if(const char *behaviour)
{
	while (is(behaviour))
		pause();
}

static void add_values(struct metric_sink *sink)
{
	struct metric_histogram waits = { .sum_seconds = 100.5 }, none = { 0 };

	metric_add(sink, COUNTER, METRIC_LABELS("ticks"), 548282 / 100.0);
	metric_add(sink, COUNTER, METRIC_LABELS("a\"b\\x2d\nc,d=} # {e"), 1);
	metric_add(sink, COUNTER, METRIC_LABELS("caf\xc3"), 2);
	metric_add(sink, GAUGE, METRIC_LABELS("third"), -1.0 / 3);
	metric_add(sink, GAUGE, METRIC_LABELS("huge"), 1e300);
	metric_add(sink, GAUGE, METRIC_LABELS("infinite"), INFINITY);

	waits.buckets[0] = 1;
	waits.buckets[-2 - METRIC_HISTOGRAM_MIN_EXPONENT] = 2; /* up to 0.25 s, a classic bound */
	waits.buckets[-1 - METRIC_HISTOGRAM_MIN_EXPONENT] = 3;
	waits.buckets[7 - METRIC_HISTOGRAM_MIN_EXPONENT] = 1;
	metric_add_histogram(sink, HISTOGRAM, METRIC_LABELS("waits"), &waits, NULL);
	metric_add_histogram(sink, HISTOGRAM, METRIC_LABELS("none"), &none, NULL);
}

static void add_bugs(struct metric_sink *sink)
{
	metric_add(sink, FAMILIES, METRIC_LABELS("no family"), 1);
	metric_add(sink, COUNTER, METRIC_LABELS("runs"), 99);
	metric_add(sink, COUNTER, METRIC_LABELS(NULL), 1);
	metric_add(sink, COUNTER, NULL, 1);
	metric_add(sink, COUNTER, METRIC_LABELS("negative"), -1);
	metric_add(sink, COUNTER, METRIC_LABELS("nan"), NAN);
	metric_add(sink, HISTOGRAM, METRIC_LABELS("no buckets"), 1);
	metric_add_histogram(sink, HISTOGRAM, METRIC_LABELS("null"), NULL, NULL);
	metric_add_histogram(sink, GAUGE, METRIC_LABELS("buckets"), &(struct metric_histogram){ 0 },
			     NULL);
}

static void add_flood(struct metric_sink *sink)
{
	char key[16];

	for (int i = 0; i < 300000; i++) {
		snprintf(key, sizeof(key), "%d", i);
		metric_add(sink, GAUGE, METRIC_LABELS(key), 1);
	}
}

/* A large reply that is cheap to make. */
static void add_megabyte(struct metric_sink *sink)
{
	char key[16 << 10];

	for (int i = 0; i < 64; i++) {
		snprintf(key, sizeof(key), "%*d", (int)sizeof(key) - 1, i);
		metric_add(sink, GAUGE, METRIC_LABELS(key), 1);
	}
}

/* A counter that grows by two a second and is explained by all that runs, and all throttling. */
static void add_linked(struct metric_sink *sink)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	metric_add_linked(sink, COUNTER, METRIC_LABELS("clock"),
			  2 * (now.tv_sec + now.tv_nsec / 1e9),
			  &(struct profile_link){ .type = "cpu", .busy_rate = 1 });
	metric_add_histogram(sink, HISTOGRAM, METRIC_LABELS("throttled"),
			     &(struct metric_histogram){ 0 },
			     &(struct profile_link){ .type = "offcpu", .reason = "throttled" });
}

/* Shows each flag's value. */
static void add_flags(const struct collector_host *host, struct metric_sink *sink)
{
	char flag[128], key[256];

	for (const struct collector_flag *own = flags; own->name; own++) {
		snprintf(flag, sizeof(flag), "collector.%s.%s", name, own->name);
		if (own->type != FLAG_TEXT) {
			metric_add(sink, GAUGE, METRIC_LABELS(own->name),
				   collector_flag_number(host, flag));
			continue;
		}

		const char *const *values = collector_flag_list(host, flag);

		for (int i = 0; values[i]; i++) {
			snprintf(key, sizeof(key), "%s=%s", own->name, values[i]);
			metric_add(sink, GAUGE, METRIC_LABELS(key), i);
		}
	}
}

static int scripted_collect(void *host, struct metric_sink *sink, struct error *err)
{
	metric_add(sink, COUNTER, METRIC_LABELS("runs"), ++runs);
	metric_add(sink, COUNTER, METRIC_LABELS("windows"), windows);
	hang_if("hang");
	if (is("slow"))
		usleep(500000);
	if (is("values"))
		add_values(sink);
	if (is("tuned"))
		add_flags(host, sink);
	if (is("buggy"))
		add_bugs(sink);
	if (is("flood"))
		add_flood(sink);
	if (is("megabyte"))
		add_megabyte(sink);
	if (is("linked"))
		add_linked(sink);
	return is("fail") ? error_set(err, -EIO, "the sensor is unplugged") : 0;
}

static int scripted_check(const struct collector_host *host, struct error *err)
{
	if (is("refuse"))
		return error_set(err, -EINVAL, "%s will not do",
				 collector_flag(host, "path.sysfs"));
	return 0;
}

static int scripted_open(const struct collector_host *host, void **ret_state, struct error *err)
{
	*ret_state = (void *)host;
	hang_if("hang_open");
	if (is("unsupported"))
		return error_set(err, -EOPNOTSUPP, "no sensor: plug one in");
	return is("fail_open") ? -EIO : 0;
}

static void scripted_end_window(void *state __attribute__((unused)))
{
	windows++;
}

static void scripted_diagnose(void *state __attribute__((unused)), struct collector_report *report)
{
	collector_report_add(report, "left sensor", NULL);
	collector_report_add(report, "right sensor", "it is dusty: wipe it");
}

static void scripted_close(void *state __attribute__((unused)))
{
	hang_if("hang_close");
	log_at(LOG_LEVEL_INFO, "%s has closed", name);
}

struct collector cpulens_collector = {
	.abi = COLLECTOR_ABI,
	.name = name,
	.families = families,
	.check = scripted_check,
	.open = scripted_open,
	.collect = scripted_collect,
	.end_window = scripted_end_window,
	.diagnose = scripted_diagnose,
	.close = scripted_close,
	.flags = flags,
};

static void spoil_flags(void)
{
	static char names[COLLECTOR_MAX_FLAGS + 1][16];

	if (is("flag_name"))
		flags[COUNT].name = "a.b";
	if (is("flag_twice"))
		flags[LABEL].name = "count";
	if (is("flag_type"))
		flags[COUNT].type = FLAG_SIZE + 1;
	if (is("flag_help"))
		flags[COUNT].help = NULL;
	if (is("no_default"))
		flags[COUNT].default_value = NULL;
	if (is("bad_default"))
		flags[COUNT].default_value = "10";
	if (is("bad_limit"))
		flags[COUNT].max = "9s";
	if (is("text_limit"))
		flags[LABEL].max = "9";
	if (is("many_counts"))
		flags[COUNT].max_values = 2;
	for (int i = 0; is("many_flags") && i <= COLLECTOR_MAX_FLAGS; i++) {
		snprintf(names[i], sizeof(names[i]), "%d", i);
		flags[i] = (struct collector_flag){ .name = names[i], .help = "One more." };
	}
}

__attribute__((constructor)) static void read_script(void)
{
	static const char *const suffixes[] = { "things_total", "level", "seconds" };
	Dl_info self;

	dladdr(name, &self);
	sscanf(strrchr(self.dli_fname, '/'), "/%63[^.]", name);
	for (int i = 0; i < FAMILIES; i++)
		snprintf(family_names[i], sizeof(family_names[i]), "%s_%s", name, suffixes[i]);

	spoil_flags();
	if (is("future"))
		cpulens_collector.abi++;
	if (is("no_collect"))
		cpulens_collector.collect = NULL;
	if (is("no_suffix"))
		families[COUNTER].name = "things";
	if (is("bad_label"))
		families[HISTOGRAM].labels[0] = "le";
	if (is("clash"))
		families[GAUGE].name = "process_cpu_seconds";
	if (is("self_clash"))
		families[GAUGE].name = "self_clash_seconds_count";
}
