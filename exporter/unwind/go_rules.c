/*
 * A Go function's rule follows from the size of its frame. The exceptions are a few routines of the
 * runtime, known by name, that begin a stack, are called by a signal handler, or switch between a
 * goroutine's stack and its thread's system stack.
 */
#include "exporter/unwind/go_rules.h"

#include "exporter/unwind/instruction.h"

#define RUNTIME "runtime."
#define MAX_FRAME_BYTES (1 << 30)

/* No routine that is decoded here is nearly as long. */
#define MAX_ROUTINE_BYTES 16384

static const struct routine {
	const char *name;
	enum unwind_kind kind;
} routines[] = {
	{ "goexit", UNWIND_ROOT },
	{ "mstart", UNWIND_ROOT },
	{ "rt0_go", UNWIND_ROOT },
	{ "mcall", UNWIND_ROOT }, /* the goroutine that called it may be running elsewhere by now */
	{ "clone", UNWIND_CLONE },
	{ "sigreturn", UNWIND_SIGNAL },
	{ "sigreturn__sigaction", UNWIND_SIGNAL },
	{ "asyncPreempt", UNWIND_GO_INJECTED },
	{ "sigpanic", UNWIND_GO_INJECTED },
	{ "systemstack", UNWIND_GO_SYSTEM },
	{ "asmcgocall", UNWIND_GO_SYSTEM },
	{ "morestack", UNWIND_GO_MORESTACK },
	{ "cgocallback", UNWIND_GO_CALLBACK },
};

struct writer {
	const struct pclntab *table;
	const struct go_layout *layout;
	const struct go_function *function;
	const struct machine *machine;
	struct rows *rows;
	uint64_t done; /* rows have been added up to here */
	/* The frame's size after the prologue. On arm64 the return address stays at its bottom. */
	int32_t prologue_bytes;
};

static struct reader read_code(const struct image *image, const struct go_function *function)
{
	struct reader code = image_at(image, function->start);

	return reader_take(&code, MIN(function->end - function->start, MAX_ROUTINE_BYTES));
}

/* Returns the immediate offset of the first arm64 load or store that matches `wanted`, or 0. */
static int16_t find_arm64_offset(struct reader code, uint32_t wanted)
{
	const uint32_t offset_bits = 0xfff << 10;

	while (code.left) {
		uint32_t word = reader_unsigned(&code, 4);

		if ((word & ~offset_bits) == wanted)
			return (word & offset_bits) >> 10 << 3;
	}
	return 0;
}

static int16_t find_curg(const struct machine *machine, struct reader systemstack)
{
	static const uint8_t compare[] = { 0x48, 0x3b, 0x83 }; /* CMPQ AX, m_curg(BX) */
	const uint8_t *found;

	if (machine->is_arm64)
		return find_arm64_offset(systemstack, 0xf9400086); /* MOVD m_curg(R4), R6 */
	found = systemstack.left ?
			memmem(systemstack.next, systemstack.left, compare, sizeof(compare)) :
			NULL;
	if (!found)
		return 0;
	reader_skip(&systemstack, found + sizeof(compare) - systemstack.next);
	return reader_signed(&systemstack, 2);
}

struct go_layout go_find_layout(const struct pclntab *table, const struct image *image)
{
	struct go_layout layout = {};
	struct go_function function;

	for (uint32_t i = 0; i < table->n_functions; i++) {
		if (!pclntab_function(table, i, &function) || !function.writes_sp)
			continue;
		if (g_str_equal(function.name, RUNTIME "systemstack"))
			layout.m_curg = find_curg(&image->machine, read_code(image, &function));
		else if (image->machine.is_arm64 && g_str_equal(function.name, RUNTIME "morestack"))
			/* MOVD R3, (g_sched+gobuf_lr)(g) */
			layout.g_sched_lr =
				find_arm64_offset(read_code(image, &function), 0xf9000383);
	}
	return layout;
}

static struct unwind_rule frame_rule(const struct writer *writer, int32_t frame_bytes)
{
	const struct machine *machine = writer->machine;
	struct unwind_rule rule = machine_entry_rule(machine, frame_bytes);

	/* Go has no other callee-saved registers. */
	rule.place[UNWIND_SLOT_AUX] = UNWIND_LOST;
	if (!frame_bytes)
		return rule;
	rule.place[UNWIND_SLOT_FP] = UNWIND_AT_CFA;
	rule.offset[UNWIND_SLOT_FP] = machine->is_arm64 ? -writer->prologue_bytes - 8 : -16;
	if (machine->is_arm64) {
		rule.place[UNWIND_SLOT_RA] = UNWIND_AT_CFA;
		rule.base[UNWIND_SLOT_RA] = 0;
		rule.offset[UNWIND_SLOT_RA] = -writer->prologue_bytes;
	}
	return rule;
}

static struct unwind_rule make_rule(const struct writer *writer, enum unwind_kind kind,
				    int32_t frame_bytes)
{
	const struct unwind_rule unsupported = { .kind = UNWIND_UNSUPPORTED };
	struct unwind_rule rule;

	if (frame_bytes < 0 || frame_bytes > MAX_FRAME_BYTES)
		return unsupported;
	rule = frame_rule(writer, frame_bytes);
	rule.kind = kind;

	switch (kind) {
	case UNWIND_ROOT:
	case UNWIND_SIGNAL:
		return (struct unwind_rule){ .kind = kind };
	case UNWIND_SWITCH:
		rule.cfa_register = writer->machine->slot_registers[UNWIND_SLOT_FP];
		rule.cfa_offset = -rule.offset[UNWIND_SLOT_FP];
		return frame_bytes ? rule : unsupported;
	case UNWIND_GO_MORESTACK:
		rule.offset[UNWIND_SLOT_RA] = writer->layout->g_sched_lr;
		/* fall through */
	case UNWIND_GO_SYSTEM:
		rule.operand = writer->layout->m_curg;
		return rule.operand ? rule : unsupported;
	case UNWIND_GO_CALLBACK:
		/* The runtime's unwindm() depends on this offset too. */
		rule.operand = writer->machine->is_arm64 ? 16 : 0;
		return rule;
	default:
		return rule;
	}
}

/* Adds rules of one kind up to `end`, or as far as the function has frame sizes. */
static void add_until(struct writer *writer, uint64_t end, enum unwind_kind kind)
{
	struct go_values sizes =
		go_values_begin(writer->table, writer->function, writer->function->frame_sizes);

	while (writer->done < end && go_values_next(&sizes)) {
		struct unwind_rule rule;

		if (!writer->prologue_bytes)
			writer->prologue_bytes = CLAMP(sizes.value, 0, MAX_FRAME_BYTES);
		if (sizes.end <= writer->done)
			continue;
		rule = make_rule(writer, kind, sizes.value);
		rows_add(writer->rows, writer->done, &rule);
		writer->done = MIN(sizes.end, end);
	}
}

/*
 * On each path that ends in a return, the routine runs on another stack between the first and the
 * last instruction that load the stack pointer. The first such path gets `kind`. On the others, as
 * where asmcgocall is on the system stack already, only the frame pointer finds the caller.
 */
static void add_switching(struct writer *writer, struct reader code, enum unwind_kind kind)
{
	uint8_t sp = writer->machine->sp;

	while (code.left) {
		struct instruction instruction = {};
		uint64_t first = 0, last = 0;

		while (code.left && instruction.flow != FLOW_RETURN) {
			instruction = instruction_read(writer->machine, &code);
			if (instruction.to == sp && instruction.from != sp)
				*(first ? &last : &first) = code.address;
		}
		if (!first)
			continue;
		add_until(writer, first, UNWIND_REGISTER);
		add_until(writer, last ? last : code.address, kind);
		kind = UNWIND_SWITCH;
	}
}

/* The first return is the parent's. All the code after it runs in the child. */
static void add_clone(struct writer *writer, struct reader code)
{
	while (code.left && instruction_read(writer->machine, &code).flow != FLOW_SYSCALL)
		continue;
	add_until(writer, code.address, UNWIND_REGISTER);
	while (code.left && instruction_read(writer->machine, &code).flow != FLOW_RETURN)
		continue;
	add_until(writer, code.address, UNWIND_CLONE);
	add_until(writer, code.address + code.left, UNWIND_ROOT);
}

static enum unwind_kind classify(const struct go_function *function)
{
	if (g_str_has_prefix(function->name, RUNTIME))
		for (size_t i = 0; i < G_N_ELEMENTS(routines); i++)
			if (g_str_equal(function->name + strlen(RUNTIME), routines[i].name))
				return routines[i].kind;
	return function->writes_sp ? UNWIND_SWITCH : UNWIND_REGISTER;
}

bool go_is_called_from_c(const struct go_function *function)
{
	return g_str_equal(function->name, "crosscall2");
}

uint64_t go_add_rows(const struct pclntab *table, const struct go_layout *layout,
		     const struct go_function *function, const struct image *image,
		     struct rows *rows)
{
	struct writer writer = { table,		  layout, function,
				 &image->machine, rows,	  .done = function->start };
	enum unwind_kind kind = classify(function);

	switch (kind) {
	case UNWIND_SIGNAL:
		/* Handlers return to its start, and callers are looked up one byte earlier. */
		writer.done--;
		break;
	case UNWIND_CLONE:
		add_clone(&writer, read_code(image, function));
		kind = UNWIND_REGISTER;
		break;
	case UNWIND_SWITCH:
	case UNWIND_GO_SYSTEM:
	case UNWIND_GO_MORESTACK:
	case UNWIND_GO_CALLBACK:
		/* A routine's wrapper for the other calling convention has the same name. */
		if (function->writes_sp)
			add_switching(&writer, read_code(image, function), kind);
		kind = UNWIND_REGISTER;
		break;
	default:
		break;
	}
	add_until(&writer, function->end, kind);
	return writer.done;
}
