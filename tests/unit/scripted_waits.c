#include "tests/unit/scripted_waits.h"

struct stack *stack_of(const char *folded)
{
	g_auto(GStrv) names = g_strsplit(folded, ";", -1);
	guint n = g_strv_length(names);
	struct frame *frames[n];

	for (guint i = 0; i < n; i++) {
		char *file = names[i], *function = strsep(&file, "@");

		frames[n - 1 - i] =
			frame_new(file ? "python" : FRAME_KIND_NATIVE, "/app", "", 0,
				  &(struct frame_line){ function, file ?: "", 0, 0 }, 1);
	}
	return stack_new(frames, n);
}

struct labels *scripted_labels(const struct origin *origin)
{
	struct label_number pid = label_number(origin->pid), tid = label_number(origin->tid);
	g_autofree char *cgroup = g_strdup_printf("/%llu", origin->cgroup_id);

	return LABELS_NEW({ LABEL_CGROUP, cgroup }, { LABEL_PID, pid.text },
			  { LABEL_TID, tid.text }, { LABEL_THREAD, tid.text });
}

static struct stack *symbolize(void *context G_GNUC_UNUSED, struct trace *trace)
{
	return stack_ref(trace->stack);
}

static struct labels *labels(void *context G_GNUC_UNUSED, const struct origin *origin)
{
	return scripted_labels(origin);
}

static GArray *disk_writes(void *writes)
{
	return g_array_ref(writes);
}

struct cause_tools scripted_tools_new(void)
{
	return (struct cause_tools){
		.evidence = evidence_new(),
		.timeline = timeline_new(),
		.cpu_type = "cpu",
		.offcpu_type = "offcpu",
		.symbolize = symbolize,
		.labels = labels,
		.disk_writes = disk_writes,
		.context = g_array_new(false, false, sizeof(struct disk_write)),
	};
}

void scripted_tools_clear(struct cause_tools *tools)
{
	evidence_free(tools->evidence);
	g_array_unref((GArray *)tools->timeline);
	g_array_unref(tools->context);
}
