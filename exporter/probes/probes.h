/* Creates and reads the BPF maps that all the probes share (bpf/shared/maps.bpf.h). */
#pragma once

#include <bpf/libbpf.h>
#include <cpulens/collector.h>

#include "bpf/shared/shared.h"
#include "exporter/base/cleanup.h"
#include "exporter/model/type.h"

struct probes;

/* Makes the maps, and puts the targets in them. */
int probes_new(const struct collector_host *host, struct probes **ret, struct error *err);
void probes_free(struct probes *probes);
DEFINE_AUTO(struct probes, probes_free)

/* Makes an object that is open, and not yet loaded, use the maps. */
int probes_share(struct probes *probes, struct bpf_object *object, struct settings *ret_settings,
		 struct error *err);

/*
 * Explains why libbpf could not load or attach `what`. Returns an errno that suits a source's
 * `open`.
 */
int probes_explain(struct error *err, int r, const char *what);

/* Call it for every id before any sample is read. `type` is borrowed. */
void probes_set_type(struct probes *probes, unsigned int id, const struct profile_type *type);
/* The type that BPF programs know by this id. */
const struct profile_type *probes_type(const struct probes *probes, unsigned int id);

struct control *probes_control(struct probes *probes);
/* One for each possible CPU. */
const struct recent_samples *probes_recent_samples(const struct probes *probes);
int probes_map_fd(const struct probes *probes, const char *name);
void probes_count_loss(struct probes *probes, unsigned int type_id, enum loss cause,
		       uint64_t samples);
void probes_count_limit(struct probes *probes, enum limit limit);

/* Switches the probes to the empty map of counts. Once this returns, none is using the full one. */
int probes_swap_counts(struct probes *probes);

/* Gets a `struct count_key` and a `struct count`. */
typedef void count_callback(void *context, const void *key, const void *count);

/* Empties the map that the last swap took out of use. */
int probes_drain_counts(struct probes *probes, count_callback *callback, void *context);

/* False if the task has gone, or has no code at `address`. */
bool probes_find_mapping(struct probes *probes, const struct task_ref *task, uint64_t address,
			 struct mapping *ret);

/* Whether the task has not been on a CPU since it had made that many switches. */
bool probes_task_is_still(struct probes *probes, const struct task_ref *task, uint64_t switches);
