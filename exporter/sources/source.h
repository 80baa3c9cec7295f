/*
 * A source is whatever makes samples. Its folder ends in one `struct source`, which table.c lists.
 *
 * Its BPF programs count their samples in the shared maps, where the recorder finds them. The
 * recorder calls the hooks below, and a source never calls the recorder. All this depends on the
 * layout of the daemon's maps, so plugins cannot be sources.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/cgroups/series.h"
#include "exporter/model/selection.h"
#include "exporter/model/window.h"
#include "exporter/stacks/stacks.h"

/* One source's access to what all sources share. It is valid until the source has closed. */
struct source_context;

/* The recorder cuts the stream of samples when a window ends, and when a request begins or ends. */
struct cut {
	struct span span;     /* since the previous cut, on the wall clock */
	int64_t monotonic_ns; /* the end of `span`, on the clock of the BPF programs */
	bool ends_window;
};

/* The start of its span, on the clock of the BPF programs. */
static inline int64_t cut_start_ns(const struct cut *cut)
{
	return cut->monotonic_ns - (cut->span.to_ns - cut->span.from_ns);
}

/* A raw sample, with as much of its stacks as is known. It only borrows these. */
struct digest_input {
	const struct raw_sample *raw;
	struct stack *stack; /* NULL if it has no trace */
	GArray *during;	     /* from samples_new(), or NULL */
};

/* The samples of one type between two cuts. */
struct digest {
	const struct cut *cut;
	const char *type;     /* its name. A source's types come in the order that it added them */
	const GArray *inputs; /* struct digest_input */
	/* False for a request that cannot wait. The same samples then come again later. */
	bool is_final;
	struct window *result; /* takes the samples and events that they become */
};

/* What a request for a type that `is_on_request` asks of its source. */
struct request_terms {
	const struct selection *selection; /* stays valid until the session has ended */
	int64_t duration_ns;
	unsigned int hz;		   /* or 0 */
	unsigned int max_overhead_percent; /* of one CPU; or 0 */
	int64_t min_age_ns;		   /* or -1 */
};

/* Records a type that `is_on_request`. These run on the request's own thread. */
struct request_hooks {
	/* Starts to sample. The request fails with whatever error this returns. */
	int (*begin)(void *state, const struct request_terms *terms, void **ret_session,
		     struct error *err);
	/* Blocks only briefly. Returns 1 once the profile can begin, 0 until then, or an error. */
	int (*await)(void *session, struct error *err);
	/* Whether it has stopped before its time. It must not block. */
	bool (*has_stopped)(void *session);
	/*
	 * May change the window, or blocks not at all if that is NULL. Returns a remark for the
	 * reply, which the caller frees.
	 */
	char *(*end)(void *session, struct window *window);
};

struct source {
	/* Its profile types and views, whether or not this host records them. Ends with NULL. */
	const struct profile_type *const *types;
	/* Optional. Describes a type that is in no list, as a PMU event is. `ret` borrows `name`.
	 */
	bool (*find_type)(const char *name, struct profile_type *ret);

	/*
	 * Optional. Makes the source a collector, with --collector.NAME, metrics and a place in
	 * `doctor`. It has no `open` of its own: its callbacks get the state of the `open` below.
	 */
	const struct collector *collector;

	/*
	 * Loads its BPF object and adds the types that it records. It fails as a collector's does.
	 * A source with no collector opens after all others, and is silently left out if this
	 * fails.
	 */
	int (*open)(struct source_context *context, void **ret_state, struct error *err);
	/* Only for a source with no collector. Otherwise the collector's `close` does this. */
	void (*close)(void *state);

	/*
	 * These five are optional, and are called only if the source records some type. They run on
	 * the recorder's thread, and never once the source has begun to close.
	 */

	/* Also called as each window begins. Sampling must not start before the first call. */
	void (*set_frequency)(void *state, unsigned int hz);
	/* Called whenever the recorder has woken, which is at least once a second. */
	void (*progress)(void *state, int64_t monotonic_ns);
	/* The last chance to add samples to those that the cut will take. */
	void (*before_cut)(void *state, const struct cut *cut);
	/* Makes final samples and events of raw samples. By default each becomes one sample. */
	void (*digest)(void *state, const struct digest *digest);
	/* Called after `digest` has seen all of the window's samples. */
	void (*end_window)(void *state, const struct window *window);

	struct request_hooks request;

	/*
	 * Optional. The CPU time of its BPF programs apart from taking samples, and the `probe`
	 * label that this has on /metrics. Any thread may call it.
	 */
	const char *overhead_name;
	uint64_t (*overhead_ns)(void *state);
};

/* In the order in which they open. Ends with NULL. */
extern const struct source *const source_table[];

const struct collector_host *source_host(const struct source_context *context);

/* These four are for `open`. */

/* Copies the descriptor. Returns the id that the source's BPF programs must give its samples. */
unsigned int source_add_type(struct source_context *context, const struct profile_type *type);
/* For a source that stays open for its metrics, although this host lets it take no samples. */
void source_drop_types(struct source_context *context);
/* Whether a source that opened earlier records this type. */
bool source_is_recorded(const struct source_context *context, const struct profile_type *type);

/*
 * Makes a BPF object that is open, but not yet loaded, use the maps of bpf/shared/maps.bpf.h. The
 * first call creates them.
 */
int source_share_maps(struct source_context *context, struct bpf_object *object,
		      struct settings *ret_settings, struct error *err);

/* Valid once source_share_maps() has succeeded for any source. */
struct stacks *source_stacks(const struct source_context *context);

/* For metrics that a BPF program counts by cgroup id: their series, and the size of its map. */
struct cgroup_series *source_cgroup_series_new(const struct source_context *context,
					       size_t counts_bytes);
unsigned int source_cgroup_map_size(const struct source_context *context);
