#include "exporter/runtimes/go/goroutine_layout.h"

#include <errno.h>

#include "exporter/runtimes/go/go_labels.h"
#include "exporter/runtimes/go/go_types.h"
#include "exporter/runtimes/go/go_variables.h"

static const struct {
	const char *name;
	enum go_routine routine;
} routine_names[] = {
	{ "runtime.goexit", ROUTINE_GOEXIT },
	{ "runtime.gopark", ROUTINE_GOPARK },
	{ "runtime.semacquire1", ROUTINE_SEMACQUIRE },
	{ "runtime.gcAssistAlloc1", ROUTINE_ASSIST },
	{ "runtime.gcMarkTermination", ROUTINE_END_OF_MARKING },
	{ "runtime.forEachG", ROUTINE_LIST_GOROUTINES },
	{ "runtime.preemptall", ROUTINE_PREEMPT_ALL },
	{ "runtime.semrelease1", ROUTINE_SEMRELEASE },
	{ "sync.(*Mutex).lockSlow", ROUTINE_LOCK_MUTEX },
	{ "internal/sync.(*Mutex).lockSlow", ROUTINE_LOCK_MUTEX }, /* from Go 1.24 */
	{ "net.(*netFD).Read", ROUTINE_READ_SOCKET },
};

static bool find_routines(const struct pclntab *table, struct goroutine_layout *layout)
{
	struct go_function function;

	for (uint32_t i = 0; i < table->n_functions; i++) {
		if (!pclntab_function(table, i, &function))
			continue;
		for (size_t j = 0; j < G_N_ELEMENTS(routine_names); j++) {
			struct go_range *range = &layout->routines[routine_names[j].routine];

			/* A wrapper for the other calling convention comes later. */
			if (!range->end && g_str_equal(function.name, routine_names[j].name))
				*range = (struct go_range){ function.start, function.end };
		}
	}
	for (int i = 0; i < ROUTINE_LOCK_MUTEX; i++)
		if (!layout->routines[i].end)
			return false;
	return true;
}

/* Returns the first variable that has another `distance` after it, or 0. */
static uint64_t find_pair(const struct go_program *program, struct go_range routine, uint8_t opcode,
			  uint64_t distance)
{
	g_autoptr(GArray) found = go_list_variables(program, routine, opcode);
	const uint64_t *addresses = (void *)found->data;

	for (guint i = 0; i < found->len; i++)
		for (guint j = 0; j < found->len; j++)
			if (addresses[j] == addresses[i] + distance)
				return addresses[i];
	return 0;
}

static bool find_variables(const struct go_program *program, struct goroutine_layout *layout)
{
	const struct go_range *routines = layout->routines;

	/* A loop over a slice loads its pointer and its length. */
	layout->allgs = find_pair(program, routines[ROUTINE_LIST_GOROUTINES], OPCODE_MOV, 8);
	layout->allp = find_pair(program, routines[ROUTINE_PREEMPT_ALL], OPCODE_MOV, 8);
	layout->semtable = find_pair(program, routines[ROUTINE_SEMRELEASE], OPCODE_LEA, 0);
	layout->pause_ns = find_pair(program, routines[ROUTINE_END_OF_MARKING], OPCODE_LEA,
				     PAUSE_SLOTS * sizeof(uint64_t));
	return layout->allgs && layout->allp && layout->semtable;
}

static bool find_fields(const struct go_program *program, struct goroutine_layout *layout)
{
	uint16_t sched = 0;
	const struct go_field fields[] = {
		{ "runtime.g", "stack", &layout->g.stack },
		{ "runtime.g", "sched", &sched },
		{ "runtime.g", "atomicstatus", &layout->g.status },
		{ "runtime.g", "goid", &layout->g.goid },
		{ "runtime.g", "schedlink", &layout->g.schedlink },
		{ "runtime.g", "waitreason", &layout->g.waitreason },
		{ "runtime.g", "trackingSeq", &layout->g.tracking_seq },
		{ "runtime.g", "startpc", &layout->g.startpc },
		{ "runtime.gobuf", "sp", &layout->g.sp },
		{ "runtime.gobuf", "pc", &layout->g.pc },
		{ "runtime.gobuf", "bp", &layout->g.bp },
		{ "runtime.p", "runqtail", &layout->p.runqtail },
		{ "runtime.p", "runq", &layout->p.runq },
		{ "runtime.p", "gFree", &layout->p.gfree },
		{ "runtime.p", "sudogbuf", &layout->p.sudogbuf },
		{ "runtime.sudog", "g", &layout->sudog.g },
		{ "runtime.sudog", "next", &layout->sudog.next },
		{ "runtime.sudog", "prev", &layout->sudog.prev },
		{ "runtime.sudog", "waitlink", &layout->sudog.waitlink },
	};
	const struct go_field socket_fields[] = {
		{ "net.netFD", "family", &layout->net_fd.family },
		{ "net.netFD", "isConnected", &layout->net_fd.is_connected },
		{ "net.netFD", "raddr", &layout->net_fd.raddr },
	};

	if (!go_types_find_fields(&program->table, &program->image, fields, G_N_ELEMENTS(fields)))
		return false;
	go_types_find_fields(
		&program->table, &program->image,
		&(struct go_field){ "runtime.g", "parentGoid", &layout->g.parent_goid }, 1);
	layout->g.sp += sched;
	layout->g.pc += sched;
	layout->g.bp += sched;
	return !layout->routines[ROUTINE_READ_SOCKET].end ||
	       go_types_find_fields(&program->table, &program->image, socket_fields,
				    G_N_ELEMENTS(socket_fields));
}

static bool find_text(const struct go_program *program, struct goroutine_layout *layout)
{
	struct reader code =
		image_at(&program->image, layout->routines[ROUTINE_LIST_GOROUTINES].start);

	for (size_t i = 0; i < sizeof(layout->signature); i++)
		layout->signature[i] = reader_byte(&code);
	return !code.failed && go_find_text(program, &layout->text, &layout->text_offset);
}

int goroutine_layout_describe(const struct elf_file *file, GBytes **ret, struct error *err)
{
	g_autofree struct goroutine_layout *layout = g_new0(struct goroutine_layout, 1);
	struct go_program program;

	if (!image_init(&program.image, file->elf) || !pclntab_init(&program.table, &program.image))
		return 0;
	if (program.image.machine.is_arm64)
		return error_set(err, -ENOTSUP, "goroutines are read only on x86-64");
	if (!find_routines(&program.table, layout) || !find_text(&program, layout) ||
	    !find_variables(&program, layout) || !find_fields(&program, layout) ||
	    !goroutine_layout_is_sound(layout))
		return error_set(
			err, -ENOTSUP,
			"its Go runtime has an unknown layout; build it with Go 1.18 to 1.26");
	if (!go_find_labels(file, &layout->labels))
		layout->labels = 0;
	*ret = g_bytes_new_take(g_steal_pointer(&layout), sizeof(*layout));
	return 1;
}

static bool all_below(const void *offsets, size_t size_bytes, size_t limit)
{
	for (size_t i = 0; i < size_bytes / sizeof(uint16_t); i++)
		if (((const uint16_t *)offsets)[i] + 2 * sizeof(uint64_t) > limit)
			return false;
	return true;
}

bool goroutine_layout_is_sound(const struct goroutine_layout *layout)
{
	/* We read a goroutine up to `startpc`, and a P from `runqtail` to the end of `sudogbuf`. */
	return layout->g.startpc + sizeof(uint64_t) <= G_MAX_BYTES &&
	       all_below(&layout->g, offsetof(typeof(layout->g), startpc), layout->g.startpc) &&
	       all_below(&layout->sudog, sizeof(layout->sudog), SUDOG_MAX_BYTES) &&
	       all_below(&layout->net_fd, sizeof(layout->net_fd), NET_FD_MAX_BYTES) &&
	       layout->p.runqtail < layout->p.runq &&
	       layout->p.runq + RUNQ_SLOTS * sizeof(uint64_t) <= layout->p.gfree &&
	       layout->p.gfree < layout->p.sudogbuf &&
	       layout->p.sudogbuf + SUDOG_CACHE_SLOTS * sizeof(uint64_t) <= P_MAX_BYTES;
}
