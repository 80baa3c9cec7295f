#include "exporter/recorder/limit_log.h"

#include "exporter/base/log.h"

#define QUIET_NS (600 * NS_PER_SECOND)

#define FEWER_TARGETS "profile fewer processes with --target.cgroup or --target.exclude-cgroup"
#define LOWER_RATE "lower --profile.frequency, and set the daemon no CPU quota"

static const struct {
	const char *name, *warning;
} limits[LIMITS] = {
	[LIMIT_FILES] = {
		"files",
		"programs and libraries have reached the limit on their number or on their unwind tables, so stacks through new ones are broken: " FEWER_TARGETS,
	},
	[LIMIT_DESCRIPTORS] = {
		"descriptors",
		"programs and perf maps have used up their share of the limit on open files, so one that is deleted or unmounted as its process ends can lose its last names: raise the limit (ulimit -n, LimitNOFILE=)",
	},
	[LIMIT_STACK_COPIES] = {
		"stack_copies",
		"samples of new programs came faster than their unwind tables, so some stacks are broken: if this recurs, " LOWER_RATE,
	},
	[LIMIT_JIT_PROCESSES] = {
		"jit_processes",
		"processes with JIT code have reached the limit on their number, so further ones have no names for it: " FEWER_TARGETS,
	},
	[LIMIT_PROGRAM_LABELS] = {
		"program_labels",
		NULL, /* a label for each request is common, and harmless */
	},
	[LIMIT_SPANS] = {
		"spans",
		NULL, /* any busy service has more short spans than are worth keeping */
	},
	[LIMIT_CAUSES] = {
		"causes",
		"waits came faster than their causes could be kept, so some stalls have none: " FEWER_TARGETS,
	},
};

static const char *const losses[LOSS_CAUSES] = {
	[LOSS_BUFFER_FULL] = "samples were lost because the probes' buffer was full: " LOWER_RATE,
	[LOSS_STACK_LIMIT] = "samples were lost at the limit on distinct stacks: " FEWER_TARGETS,
	[LOSS_WINDOW_FULL] =
		"samples were lost at the limit on distinct samples in a window: shorten --profile.window",
};

const char *limit_name(enum limit limit)
{
	return limits[limit].name;
}

static void update(struct limit_entry *entry, uint64_t count, const char *warning, int64_t now_ns)
{
	if (!warning || count == entry->count ||
	    (entry->warned_ns && now_ns - entry->warned_ns < QUIET_NS))
		return;
	*entry = (struct limit_entry){ count, now_ns };
	log_warn("%s", warning);
}

void limit_log_update(struct limit_log *log, const struct stream_counters *counters, int64_t now_ns)
{
	for (int limit = 0; limit < LIMITS; limit++)
		update(&log->limits[limit], counters->limits[limit], limits[limit].warning, now_ns);

	for (int cause = 0; cause < LOSS_CAUSES; cause++) {
		uint64_t lost = 0;

		for (int type = 0; type < SAMPLE_TYPES; type++)
			lost += counters->lost[type][cause];
		update(&log->losses[cause], lost, losses[cause], now_ns);
	}
}
