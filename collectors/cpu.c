/* Each CPU's time by mode, from /proc/stat. */
#include <cpulens/collector.h>

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define TICKS_PER_SECOND 100.0 /* USER_HZ */
#define MAX_CPUS 16384
#define BUSY_CORES 0.05

/*
 * Idle and iowait time step back a little as the kernel moves time between them. A fall of this
 * much is a reset, as after hotplug. It is node_exporter's threshold, so that the two agree.
 */
#define RESET_TICKS 300

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

enum {
	FAMILY_SECONDS,
	FAMILY_GUEST_SECONDS,
	FAMILY_UTILIZATION
};

static const struct metric_family cpu_families[] = {
	[FAMILY_SECONDS] = {
		.name = "cpulens_cpu_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Seconds that the CPU spent in each mode.",
		.labels = { "cpu", "mode" },
		.linked = true,
	},
	[FAMILY_GUEST_SECONDS] = {
		.name = "cpulens_cpu_guest_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Seconds that the CPU spent running virtual machines. They are also counted in the user and nice modes.",
		.labels = { "cpu", "mode" },
	},
	[FAMILY_UTILIZATION] = {
		.name = "cpulens_cpu_utilization_ratio",
		.type = METRIC_GAUGE,
		.help = "Share of the last window in which the CPU was neither idle nor in iowait.",
		.labels = { "cpu" },
	},
	{ 0 },
};

/* The columns of /proc/stat. */
enum mode {
	USER,
	NICE,
	SYSTEM,
	IDLE,
	IOWAIT,
	IRQ,
	SOFTIRQ,
	STEAL,
	GUEST,
	GUEST_NICE,
	MODE_COUNT
};

static const char *const mode_names[MODE_COUNT] = {
	"user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal", "user", "nice",
};

struct cpu {
	unsigned int columns; /* 0 while it is not listed */
	uint64_t ticks[MODE_COUNT];
	uint64_t window_start_ticks[MODE_COUNT];
	bool window_started;
	bool has_utilization;
	double utilization;
};

struct cpu_state {
	char *path;
	FILE *file;   /* kept, since opening it is a third of the cost of a reading */
	GArray *cpus; /* by number; one that goes offline keeps its counters for its return */
};

static void cpu_update(struct cpu *cpu, const uint64_t *ticks, unsigned int columns)
{
	if (ticks[IDLE] + RESET_TICKS <= cpu->ticks[IDLE])
		*cpu = (struct cpu){ 0 };
	cpu->columns = columns;
	for (unsigned int mode = 0; mode < columns; mode++)
		cpu->ticks[mode] = MAX(cpu->ticks[mode], ticks[mode]);
}

/* `text` follows the "cpu" of a line. */
static bool parse_cpu(GArray *cpus, char *text)
{
	unsigned long number = strtoul(text, &text, 10);
	uint64_t ticks[MODE_COUNT] = { 0 };
	unsigned int columns = 0;

	for (; columns < MODE_COUNT; columns++) {
		text += strspn(text, " \t");
		if (!g_ascii_isdigit(*text))
			break;
		ticks[columns] = strtoull(text, &text, 10);
	}
	if (number >= MAX_CPUS || columns <= IDLE)
		return false;
	if (number >= cpus->len)
		g_array_set_size(cpus, number + 1);
	cpu_update(&g_array_index(cpus, struct cpu, number), ticks, columns);
	return true;
}

/* A copy of procfs can have its files replaced. */
static FILE *open_stat(struct cpu_state *state)
{
	g_autoptr(FILE) kept = g_steal_pointer(&state->file);
	struct stat status;

	if (kept && fstat(fileno(kept), &status) == 0 && status.st_nlink)
		return g_steal_pointer(&kept);
	return fopen(state->path, "re");
}

static int read_stat(struct cpu_state *state, struct error *err)
{
	g_autoptr(FILE) file = open_stat(state);
	g_autofree char *line = NULL;
	size_t capacity = 0;
	bool found = false;

	if (!file)
		return error_set(err, -errno, "cannot open %s: %m; check --path.procfs",
				 state->path);

	for (unsigned int i = 0; i < state->cpus->len; i++)
		g_array_index(state->cpus, struct cpu, i).columns = 0;
	while (getline(&line, &capacity, file) > 0) {
		if (!g_str_has_prefix(line, "cpu") || !g_ascii_isdigit(line[strlen("cpu")]))
			continue;
		if (!parse_cpu(state->cpus, line + strlen("cpu")))
			return error_set(err, -EBADMSG, "cannot parse this line of %s: %s",
					 state->path, g_strchomp(line));
		found = true;
	}
	if (!found)
		return error_set(err, -ENODATA, "%s lists no CPUs; check --path.procfs",
				 state->path);
	fflush(file); /* drops what it has buffered */
	rewind(file);
	state->file = g_steal_pointer(&file);
	return 0;
}

static void add_cpu(struct metric_sink *sink, unsigned int number, const struct cpu *cpu)
{
	const struct profile_link link = {
		.type = "cpu",
		.one_cpu = true,
		.cpu = number,
		.busy_rate = BUSY_CORES,
	};
	char label[16];

	snprintf(label, sizeof(label), "%u", number);
	for (enum mode mode = 0; mode < cpu->columns; mode++) {
		const char *const *labels = METRIC_LABELS(label, mode_names[mode]);
		double seconds = cpu->ticks[mode] / TICKS_PER_SECOND;

		if (mode == USER || mode == SYSTEM)
			metric_add_linked(sink, FAMILY_SECONDS, labels, seconds, &link);
		else
			metric_add(sink, mode < GUEST ? FAMILY_SECONDS : FAMILY_GUEST_SECONDS,
				   labels, seconds);
	}
	if (cpu->has_utilization)
		metric_add(sink, FAMILY_UTILIZATION, METRIC_LABELS(label), cpu->utilization);
}

static int cpu_collect(void *data, struct metric_sink *sink, struct error *err)
{
	struct cpu_state *state = data;
	int r = read_stat(state, err);

	if (r < 0)
		return r;
	for (unsigned int i = 0; i < state->cpus->len; i++)
		if (g_array_index(state->cpus, struct cpu, i).columns)
			add_cpu(sink, i, &g_array_index(state->cpus, struct cpu, i));
	return 0;
}

static void update_utilization(struct cpu *cpu, bool listed)
{
	double all = 0, busy = 0;

	for (enum mode mode = 0; mode < GUEST; mode++) {
		double ticks = cpu->ticks[mode] - cpu->window_start_ticks[mode];

		all += ticks;
		busy += mode == IDLE || mode == IOWAIT ? 0 : ticks;
	}
	if (!listed) {
		cpu->has_utilization = false;
	} else if (cpu->window_started && all > 0) {
		cpu->has_utilization = true;
		cpu->utilization = busy / all;
	}
	cpu->window_started = listed;
	memcpy(cpu->window_start_ticks, cpu->ticks, sizeof(cpu->ticks));
}

static void cpu_end_window(void *data)
{
	struct cpu_state *state = data;
	struct error err; /* the next scrape gets the same error, and reports it */
	bool readable = read_stat(state, &err) == 0;

	for (unsigned int i = 0; i < state->cpus->len; i++) {
		struct cpu *cpu = &g_array_index(state->cpus, struct cpu, i);

		update_utilization(cpu, readable && cpu->columns);
	}
}

static int cpu_open(const struct collector_host *host, void **ret_state,
		    G_GNUC_UNUSED struct error *err)
{
	struct cpu_state *state = g_new0(struct cpu_state, 1);

	state->path = g_build_filename(collector_flag(host, "path.procfs"), "stat", NULL);
	state->cpus = g_array_new(false, true, sizeof(struct cpu));
	cpu_end_window(state);
	*ret_state = state;
	return 0;
}

static void cpu_close(void *data)
{
	struct cpu_state *state = data;

	g_array_unref(state->cpus);
	g_clear_pointer(&state->file, fclose);
	g_free(state->path);
	g_free(state);
}

const struct collector cpu_collector = {
	.abi = COLLECTOR_ABI,
	.name = "cpu",
	.help = "each CPU's time by mode, and its utilisation",
	.families = cpu_families,
	.open = cpu_open,
	.collect = cpu_collect,
	.end_window = cpu_end_window,
	.close = cpu_close,
};
