/* type=host: each window's use of each CPU, its steal time, and the host's pressure. */
#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/sources/host/host_times.h"
#include "exporter/sources/pending.h"
#include "exporter/sources/types.h"

const struct profile_type host_type = {
	.name = "host",
	.unit = UNIT_NANOSECONDS,
	.is_measure = true,
	.reasons = host_time_names,
};

/* One of the host's clocks. */
struct counter {
	uint64_t total_ns; /* at the last cut */
	struct labels *labels;
	struct stack *stack;
};

struct host {
	const char *procfs;
	GHashTable *counters; /* by time and core */
	GQueue pending;
};

static void counter_free(gpointer data)
{
	struct counter *counter = data;

	labels_unref(counter->labels);
	stack_unref(counter->stack);
	g_free(counter);
}

static struct counter *counter_new(const struct host_reading *reading)
{
	g_autofree char *core = g_strdup_printf("%u", reading->core);
	g_autofree char *root = g_strconcat("cpu", core, NULL);
	const char *name = host_time_names[reading->time];
	bool is_of_core = reading->time <= HOST_STEAL;
	struct frame *frames[] = { frame_new_marker(name),
				   frame_new_marker(is_of_core ? root : "pressure") };
	struct counter counter = {
		reading->total_ns,
		LABELS_NEW({ LABEL_REASON, name }, { LABEL_CORE, is_of_core ? core : NULL }),
		stack_new(frames, G_N_ELEMENTS(frames)),
	};

	return g_memdup2(&counter, sizeof(counter));
}

/* "" if the kernel has no such file. */
static char *read_file(const struct host *host, const char *name)
{
	g_autofree char *path = g_build_filename(host->procfs, name, NULL);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

static GArray *read_all(const struct host *host)
{
	static const char *const files[HOST_TIMES] = { [HOST_CPU_PRESSURE] = "pressure/cpu",
						       [HOST_IO_PRESSURE] = "pressure/io",
						       [HOST_MEMORY_PRESSURE] = "pressure/memory" };
	GArray *readings = g_array_new(false, false, sizeof(struct host_reading));
	g_autofree char *stat = read_file(host, "stat");

	host_times_parse_stat(stat, NS_PER_SECOND / sysconf(_SC_CLK_TCK), readings);
	for (int time = HOST_CPU_PRESSURE; time < HOST_TIMES; time++) {
		g_autofree char *text = read_file(host, files[time]);

		host_times_parse_pressure(text, time, readings);
	}
	return readings;
}

/* Returns what each clock has gained since the last call. */
static GArray *take_samples(struct host *host)
{
	g_autoptr(GArray) readings = read_all(host);
	GArray *samples = samples_new();

	for (guint i = 0; i < readings->len; i++) {
		const struct host_reading *reading =
			&g_array_index(readings, struct host_reading, i);
		gpointer key = GUINT_TO_POINTER(reading->core * HOST_TIMES + reading->time);
		struct counter *counter = g_hash_table_lookup(host->counters, key);

		if (!counter) {
			g_hash_table_insert(host->counters, key, counter_new(reading));
			continue;
		}
		if (reading->total_ns > counter->total_ns) {
			struct sample sample = sample_copy(&(struct sample){
				g_intern_string(host_type.name), counter->labels, counter->stack,
				.value = reading->total_ns - counter->total_ns,
				.cpu = reading->core });

			g_array_append_val(samples, sample);
		}
		counter->total_ns = reading->total_ns;
	}
	return samples;
}

static int host_open(struct source_context *context, void **ret_state, struct error *err)
{
	if (!source_is_recorded(context, &cpu_type) && !source_is_recorded(context, &offcpu_type))
		return error_set(err, -ENOENT, "nothing else is recorded");

	struct host *host = g_new0(struct host, 1);

	host->procfs = collector_flag(source_host(context), "path.procfs");
	host->counters = g_hash_table_new_full(NULL, NULL, NULL, counter_free);
	source_add_type(context, &host_type);
	*ret_state = host;
	return 0;
}

static void host_close(void *state)
{
	struct host *host = state;

	pending_clear(&host->pending);
	g_hash_table_unref(host->counters);
	g_free(host);
}

/* The first call comes as the first window begins. */
static void host_set_frequency(void *state, unsigned int hz G_GNUC_UNUSED)
{
	struct host *host = state;

	if (!g_hash_table_size(host->counters))
		g_array_unref(take_samples(host));
}

static void host_before_cut(void *state, const struct cut *cut)
{
	struct host *host = state;

	pending_push(&host->pending, cut, take_samples(host));
}

static void host_digest(void *state, const struct digest *digest)
{
	pending_digest(&((struct host *)state)->pending, digest);
}

const struct source host_source = {
	.types = (const struct profile_type *const[]){ &host_type, NULL },
	.open = host_open,
	.close = host_close,
	.set_frequency = host_set_frequency,
	.before_cut = host_before_cut,
	.digest = host_digest,
};
