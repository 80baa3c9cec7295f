/* type=memory and type=oom: each program's anonymous memory, and the OOM killer's victims. */
#include <bpf/bpf.h>
#include <errno.h>

#include "bpf/memory/memory.h"
#include "exporter/base/clock.h"
#include "exporter/base/kernel_version.h"
#include "exporter/base/log.h"
#include "exporter/probes/iterator_reading.h"
#include "exporter/probes/map_reading.h"
#include "exporter/sources/pending.h"
#include "exporter/sources/types.h"

#include "bpf/memory/memory.skel.h"

#define WHAT "the probes of memory"

/* Amounts are rounded to this, so that the history need not keep every small change. */
#define STEP_BYTES (1 << 20)

const struct profile_type memory_type = {
	.name = "memory",
	.unit = UNIT_BYTES,
	.is_measure = true,
	.is_level = true,
};

const struct profile_type oom_type = {
	.name = "oom",
	.unit = UNIT_COUNT,
	.is_measure = true,
};

struct memory {
	struct memory_bpf *skeleton;
	struct stacks *stacks;
	struct stack *anonymous, *killed;
	GArray *levels; /* samples of the bytes that each program had at the last reading, or NULL
			 */
	GQueue pending_levels, pending_kills;
};

static void memory_close(void *state)
{
	struct memory *memory = state;

	memory_bpf__destroy(memory->skeleton);
	stack_unref(memory->anonymous);
	stack_unref(memory->killed);
	g_clear_pointer(&memory->levels, g_array_unref);
	pending_clear(&memory->pending_levels);
	pending_clear(&memory->pending_kills);
	g_free(memory);
}

static int load(struct memory *memory, struct source_context *context, struct error *err)
{
	struct memory_bpf *skeleton = memory->skeleton = memory_bpf__open();
	bool has_victims = kernel_version() >= KERNEL_VERSION(6, 9, 0);

	if (!skeleton)
		return probes_explain(err, -errno, WHAT);

	int r = source_share_maps(context, skeleton->obj, &skeleton->rodata->settings, err);

	if (r < 0)
		return r;
	memory->stacks = source_stacks(context);
	skeleton->rodata->memory_type_id = source_add_type(context, &memory_type);
	skeleton->rodata->oom_type_id = source_add_type(context, &oom_type);
	bpf_program__set_autoload(skeleton->progs.on_victim, has_victims);
	bpf_program__set_autoload(skeleton->progs.on_victim_exit, !has_victims);
	r = memory_bpf__load(skeleton) ?: memory_bpf__attach(skeleton);
	return r < 0 ? probes_explain(err, r, WHAT) : 0;
}

static int memory_open(struct source_context *context, void **ret_state, struct error *err)
{
	if (!source_is_recorded(context, &cpu_type))
		return error_set(err, -ENOENT, "the profiler is off");

	struct memory *memory = g_new0(struct memory, 1);
	int r = load(memory, context, err);

	if (r < 0) {
		log_warn("memory that grows is not noticed: %s", err->message);
		memory_close(memory);
		return r;
	}
	memory->anonymous = stack_new_marker("[anonymous]");
	memory->killed = stack_new_marker("[killed]");
	*ret_state = memory;
	return 0;
}

/* The processes of one name in one cgroup have the same labels, and are added up. */
static GArray *read_levels(struct memory *memory)
{
	AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(memory->skeleton->links.list_memory));
	struct iterator_reading reading = { .fd = fd };
	g_autoptr(GHashTable) sums = sample_sums_new();
	GArray *levels = samples_new();
	struct process_memory process;

	while (iterator_read(&reading, &process, sizeof(process)) > 0) {
		AUTO(labels_unref)
		struct labels *labels = stacks_labels(memory->stacks, &process.origin);

		sample_sums_add(
			sums,
			&(struct sample){ g_intern_string(memory_type.name), labels,
					  memory->anonymous,
					  .value = process.anonymous_pages * getpagesize() },
			G_MAXUINT);
	}
	sample_sums_list(sums, levels);
	return levels;
}

/* A cut inside a window goes by the reading at the window's start. */
static GArray *take_levels(struct memory *memory, const struct cut *cut)
{
	double seconds = (double)(cut->span.to_ns - cut->span.from_ns) / NS_PER_SECOND;
	GArray *samples = samples_new();

	if (cut->ends_window || !memory->levels) {
		g_clear_pointer(&memory->levels, g_array_unref);
		memory->levels = read_levels(memory);
	}
	for (guint i = 0; i < memory->levels->len; i++) {
		struct sample sample = g_array_index(memory->levels, struct sample, i);
		uint64_t n_steps = (sample.value + STEP_BYTES / 2) / STEP_BYTES;

		sample.value = n_steps * STEP_BYTES * seconds;
		if (sample.value)
			samples_append(samples, &sample);
	}
	return samples;
}

struct kills {
	struct memory *memory;
	GArray *samples;
};

static void take_kill(void *context, const void *pid G_GNUC_UNUSED, const void *origin)
{
	struct kills *kills = context;
	AUTO(labels_unref) struct labels *labels = stacks_labels(kills->memory->stacks, origin);

	samples_append(kills->samples, &(struct sample){ g_intern_string(oom_type.name), labels,
							 kills->memory->killed, 1, .value = 1 });
}

static void memory_before_cut(void *state, const struct cut *cut)
{
	struct memory *memory = state;
	struct kills kills = { memory, samples_new() };

	map_read(&(struct map_reading){ bpf_map__fd(memory->skeleton->maps.kills), sizeof(uint32_t),
					sizeof(struct origin), true, take_kill, &kills });
	pending_push(&memory->pending_kills, cut, kills.samples);
	pending_push(&memory->pending_levels, cut, take_levels(memory, cut));
}

static void memory_digest(void *state, const struct digest *digest)
{
	struct memory *memory = state;

	pending_digest(g_str_equal(digest->type, oom_type.name) ? &memory->pending_kills :
								  &memory->pending_levels,
		       digest);
}

const struct source memory_source = {
	.types = (const struct profile_type *const[]){ &memory_type, &oom_type, NULL },
	.open = memory_open,
	.close = memory_close,
	.before_cut = memory_before_cut,
	.digest = memory_digest,
};
