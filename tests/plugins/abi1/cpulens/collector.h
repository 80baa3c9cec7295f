/*
 * The collector API, for the built-in collectors and for plugins alike.
 *
 * A collector only collects: the daemon owns flags, timing, exposition and errors. Each collector
 * has a thread of its own, and its callbacks never run at the same time, so its state needs no
 * lock. Functions that can fail return 0 or a negative errno.
 *
 * A plugin is a shared object that defines `const struct collector cpulens_collector`.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Rises when a struct below gains fields, which go at its end. Every earlier ABI keeps loading. */
#define COLLECTOR_ABI 1

/* Errors and the log */

struct error {
	char message[512];
};

/* Words a failure for the operator (the object, the cause, the remedy) and returns `code`. */
int error_set(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

enum log_level {
	LOG_LEVEL_DEBUG,
	LOG_LEVEL_INFO,
	LOG_LEVEL_WARN,
	LOG_LEVEL_ERROR,
};

/* Writes one line to the daemon's log. Safe from any thread. */
void log_at(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Metrics */

#define METRIC_MAX_LABELS 8

enum metric_type {
	METRIC_COUNTER,
	METRIC_GAUGE,
	METRIC_HISTOGRAM,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is for its reader */
struct metric_family {
	const char *name; /* a counter's ends in _total */
	enum metric_type type;
	const char *help;
	const char *labels[METRIC_MAX_LABELS + 1];
	bool linked; /* its series may carry a `struct profile_link` */
};

/* Label values in the family's order. They are copied, and made valid UTF-8. */
#define METRIC_LABELS(...) ((const char *const[]){ __VA_ARGS__ })

/* Which profile explains a series. The daemon turns some of these into exemplars. */
struct profile_link {
	const char *type;   /* as /profile's type= */
	const char *cgroup; /* or NULL for all */
	bool own_tasks;	    /* the cgroup without its descendants */
	bool one_cpu;	    /* only samples from `cpu`; a link has a CPU or a cgroup, not both */
	unsigned int cpu;
	const char *reason; /* or NULL for all */
	double busy_rate;   /* a counter that grows more slowly, per second, gets no exemplar */
	bool stall;	    /* may draw on the budget that is kept for stalls and throttling */
};

#define METRIC_HISTOGRAM_BUCKETS 44
#define METRIC_HISTOGRAM_MIN_EXPONENT (-20)

/*
 * Durations. With E for METRIC_HISTOGRAM_MIN_EXPONENT, buckets[0] counts those of at most 2^E
 * seconds, and buckets[i] those above 2^(E+i-1) and at most 2^(E+i).
 */
struct metric_histogram {
	double sum_seconds;
	uint64_t buckets[METRIC_HISTOGRAM_BUCKETS];
};

/* Where `collect` puts its series. `family` is an index into the collector's families. */
struct metric_sink;

/*
 * Besides scrapes, the daemon reads the linked counters and histograms once a window, to choose
 * exemplars. Series that are not wanted are dropped, so asking only saves the work of reading them.
 */
bool metric_wanted(const struct metric_sink *sink, unsigned int family);

void metric_add(struct metric_sink *sink, unsigned int family, const char *const *labels,
		double value);
void metric_add_linked(struct metric_sink *sink, unsigned int family, const char *const *labels,
		       double value, const struct profile_link *link);
/* With a link, stalls of its cgroup and reason become the exemplars of the buckets. */
void metric_add_histogram(struct metric_sink *sink, unsigned int family, const char *const *labels,
			  const struct metric_histogram *histogram,
			  const struct profile_link *link);

/* The host */

/* Valid, with all that it returns, until `close` has returned. */
struct collector_host;

/* A flag's value by its name without dashes, such as "path.procfs". NULL if there is none. */
const char *collector_flag(const struct collector_host *host, const char *name);
/* The same for a count, a size in bytes, a duration in nanoseconds, or a switch. */
int64_t collector_flag_number(const struct collector_host *host, const char *name);

/* The mount points of the cgroup hierarchies. */
struct cgroup_mounts {
	int version;	      /* of the hierarchy that holds the cpu controller: 1 or 2 */
	const char *cpu;      /* that hierarchy; `cgroup` labels are paths below it */
	const char *cpuacct;  /* version 1 only; may equal `cpu`, or be NULL */
	const char *pressure; /* the hierarchy that has PSI files, or NULL */
};

/* Fails with -EOPNOTSUPP when no hierarchy can be found. */
int collector_cgroup_mounts(const struct collector_host *host, const struct cgroup_mounts **ret,
			    struct error *err);

enum cgroup_scope {
	CGROUP_OUTSIDE,	 /* no target is at or below it */
	CGROUP_ANCESTOR, /* it is no target, but one is below it */
	CGROUP_TARGET,
};

/* Where a cgroup stands under --target.cgroup and --target.exclude-cgroup. */
enum cgroup_scope collector_cgroup_scope(const struct collector_host *host, const char *path);

/* Collectors */

/* For `cpulens doctor`: one finding. `problem` is the cause and the remedy, or NULL if it works. */
struct collector_report;
void collector_report_add(struct collector_report *report, const char *feature,
			  const char *problem);

struct collector {
	unsigned int abi; /* COLLECTOR_ABI */
	const char *name;
	const char *help;
	const struct metric_family *families; /* ends with an entry that has no name */

	/* Optional. Refuses bad flags before anything starts, and under --config.check. */
	int (*check)(const struct collector_host *host, struct error *err);

	/*
	 * Optional. -EOPNOTSUPP, -EPERM and -EACCES mean that this host cannot give the metrics,
	 * which is no failure. After any error the message is logged once, no other callback is
	 * called, and the daemon goes on.
	 */
	int (*open)(const struct collector_host *host, void **ret_state, struct error *err);

	/* After an error, none of the series that it added are shown. */
	int (*collect)(void *state, struct metric_sink *sink, struct error *err);

	/* Optional. Called at the end of each --profile.window. */
	void (*end_window)(void *state);

	/* Optional. Tells `cpulens doctor` of the parts that can work or not on their own. */
	void (*diagnose)(void *state, struct collector_report *report);

	/* Optional. */
	void (*close)(void *state);
};
