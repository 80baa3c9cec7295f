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

/* Rises when the API gains functions or fields. Plugins of every earlier ABI keep loading. */
#define COLLECTOR_ABI 2

/* Errors and the log */

struct error {
	char message[512];
};

/* Formats a message for the operator (the object, the cause, the remedy) and returns `code`. */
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

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): ordered for readability */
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
	bool stall;	    /* may use the exemplar budget reserved for stalls and throttling */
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
 * exemplars. It drops unwanted series anyway, so this call only saves the work of reading them.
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

/* Flags */

#define COLLECTOR_MAX_FLAGS 64

enum flag_type {
	FLAG_TEXT,
	FLAG_SWITCH,   /* true or false */
	FLAG_COUNT,    /* a whole number */
	FLAG_DURATION, /* such as 1h30m */
	FLAG_SIZE,     /* such as 512MB */
};

/*
 * A collector's own flag, --collector.COLLECTOR.NAME. The daemon parses and checks it, and lists it
 * in --help. Write the default and the limits as a user would write the value.
 */
struct collector_flag {
	const char *name; /* lower-case letters, digits and hyphens */
	const char *help;
	enum flag_type type;
	unsigned int max_values;   /* makes a text repeatable, up to this many times */
	const char *default_value; /* a number needs one; NULL is false, "" or an empty list */
	const char *min, *max;	   /* optional limits of a number */
	const char *placeholder;   /* optional; stands for a text's value in --help, such as FILE */
};

/* The host */

/* The host, and the flag values and mounts that it gives, are valid until `close` has returned. */
struct collector_host;

/*
 * A flag's value by its full name without dashes, such as "path.procfs" or "collector.cgroup.max".
 * NULL if there is no such flag.
 */
const char *collector_flag(const struct collector_host *host, const char *name);
/* The same for a count, a size in bytes, a duration in nanoseconds, or a switch. */
int64_t collector_flag_number(const struct collector_host *host, const char *name);
/* Every value of a repeatable flag. The list ends with NULL, and is empty if there is none. */
const char *const *collector_flag_list(const struct collector_host *host, const char *name);

/* Cgroups */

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

/* Checks a cgroup's path against --target.cgroup and --target.exclude-cgroup. */
enum cgroup_scope collector_cgroup_scope(const struct collector_host *host, const char *path);

/* Only the daemon allocates the next three structs, so later ABIs can add fields to them. */
struct listed_cgroup {
	const struct listed_cgroup *parent; /* NULL for the root */
	const char *label;		    /* for a `cgroup` label or a `struct profile_link` */
	unsigned int index;		    /* its position in the list */
	bool selected;			    /* give series to this cgroup only if this is set */
};

struct cgroup_list {
	const struct listed_cgroup *const *entries;
	unsigned int n_entries;
	unsigned int n_omitted; /* targets that are not selected */
};

/*
 * What a cgroup's path says about it, with "" for what it does not say. A descendant of a pod,
 * container or unit inherits its id, and the outermost of each kind wins.
 */
struct cgroup_identity {
	char level[16]; /* what the cgroup itself is: "pod", "container", "unit" or "other" */
	char unit[256]; /* a service, scope, socket, mount or swap; never a slice */
	char container_id[65]; /* bare hex */
	char pod_uid[37];      /* with dashes, or the 32 hex digits of a static pod */

	/* Since ABI 2. These are from the kubelet's and Docker's files, under --path.rootfs. */
	char pod_namespace[64], pod[254], container[254];
};

/*
 * Lists the target cgroups that exist now, and their ancestors. At most --collector.cgroup.max of
 * the targets are selected. All collectors share that selection, so their series can be joined, and
 * a cgroup stays in it for as long as it exists. Only one thread may use a list at a time.
 */
int collector_cgroup_list(const struct collector_host *host, struct cgroup_list **ret,
			  struct error *err);
void collector_cgroup_list_free(struct cgroup_list *list);

/* The result is valid until the next call with this list. */
const struct cgroup_identity *collector_cgroup_identity(struct cgroup_list *list,
							const struct listed_cgroup *cgroup);

/* The hierarchies of `struct cgroup_mounts`. */
enum cgroup_hierarchy {
	CGROUP_HIERARCHY_CPU,
	CGROUP_HIERARCHY_CPUACCT,
	CGROUP_HIERARCHY_PRESSURE,
};

/*
 * Opens a cgroup's file for reading, and returns a descriptor that the caller closes. Fails with
 * -ENOENT if the hierarchy, the cgroup or the file is missing. It is fastest in the list's order.
 */
int collector_cgroup_open(struct cgroup_list *list, const struct listed_cgroup *cgroup,
			  enum cgroup_hierarchy hierarchy, const char *file);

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

	/* Optional. Reports to `cpulens doctor` on each feature that can fail separately. */
	void (*diagnose)(void *state, struct collector_report *report);

	/* Optional. */
	void (*close)(void *state);

	/* Since ABI 2. Optional. Ends with an entry that has no name. */
	const struct collector_flag *flags;
};
