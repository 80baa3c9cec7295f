/*
 * What the built-in BPF collectors need beyond the collector API: a way into the recorder. It is
 * tied to the layout of the daemon's BPF maps, so it is no part of the API for plugins.
 */
#pragma once

#include <bpf/libbpf.h>
#include <cpulens/collector.h>

#include "bpf/shared/shared.h"
#include "exporter/metrics/host.h"

/* Makes an object that is open, and not yet loaded, use the maps of bpf/shared/maps.bpf.h. */
int sampling_share(const struct collector_host *host, struct bpf_object *object,
		   struct settings *ret_settings, struct error *err);

/* Words libbpf's failure to load or attach `what`. Returns an errno that fits `open`. */
int sampling_explain(struct error *err, int r, const char *what);

/* The rest work once sampling_share() has. The next three are for `open` only. */
struct kernel_symbols *sampling_kernel_symbols(const struct collector_host *host);

/*
 * The callbacks are optional. They run on the recorder's thread, and never once `close` has begun.
 */
struct sample_source {
	enum sample_type type;

	/* Also called as each window begins, to take up the CPUs that are online. */
	void (*set_frequency)(void *context, unsigned int hz);

	/*
	 * Returns a descriptor that gives `struct swept_wait`s of at least that age, or an errno.
	 */
	int (*open_sweep)(void *context, int64_t min_age_ns);

	void *context;
};

void sampling_add_source(const struct collector_host *host, const struct sample_source *source);

/* Records one more type, whose values are counts. At most MAX_NAMED_TYPES can be added. */
enum sample_type sampling_add_type(const struct collector_host *host, const char *name);

/* The `cgroup` label for an id that a probe gave, or NULL. The caller frees it. */
char *sampling_cgroup_path(const void *host, uint64_t id);

/* Reports on what stacks of any type need from the host. */
void sampling_diagnose(const struct collector_host *host, struct collector_report *report);
