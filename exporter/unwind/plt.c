#include "exporter/unwind/plt.h"

#define X86_ENDBR64 0xfa1e0ff3
#define X86_PUSH_FROM_GOT 0x35ff
#define X86_PUSH_FROM_GOT_BYTES 6
#define X86_PUSHED 11	 /* jmp *slot; push $n */
#define X86_IBT_PUSHED 9 /* endbr64; push $n */
#define X86_PUSH_R11 0x5341

#define ARM64_BTI_C 0xd503245f
#define ARM64_PUSH_X16_X30 0xa9bf7bf0
#define ARM64_HEADER_BYTES 32

void plt_add_entries(struct rows *rows, uint64_t start, uint64_t end,
		     const struct unwind_rule *rule, uint8_t pushed)
{
	struct unwind_rule after = *rule;

	after.cfa_offset = (uint32_t)rule->cfa_offset + 8;
	for (uint64_t entry = start - start % PLT_ENTRY_BYTES; entry < end;
	     entry += PLT_ENTRY_BYTES) {
		rows_add(rows, MAX(entry, start), rule);
		rows_add(rows, CLAMP(entry + pushed, start, end), &after);
	}
}

static void add_depth(struct rows *rows, const struct machine *machine, uint64_t address,
		      int32_t pushed_bytes)
{
	struct unwind_rule rule = machine_entry_rule(machine, pushed_bytes);

	rows_add(rows, address, &rule);
}

/* mold's stubs push nothing. They leave their index in r11, and the header pushes both words. */
static void add_mold_header(struct rows *rows, const struct machine *machine, struct reader plt)
{
	uint64_t entries = plt.address + 2 * PLT_ENTRY_BYTES;

	if (reader_unsigned(&plt, 4) != X86_ENDBR64 || reader_unsigned(&plt, 2) != X86_PUSH_R11)
		return;
	add_depth(rows, machine, plt.address, 8);
	add_depth(rows, machine, plt.address + X86_PUSH_FROM_GOT_BYTES, 16);
	add_depth(rows, machine, entries, 0);
}

/* The header is entered from a stub, and pushes one more word for the dynamic linker. */
static void add_x86(struct rows *rows, const struct machine *machine, struct reader plt)
{
	struct unwind_rule rule = machine_entry_rule(machine, 0);
	struct reader header = reader_take(&plt, PLT_ENTRY_BYTES);
	uint64_t start = header.address, entries = plt.address, end = plt.address + plt.left;

	if (reader_unsigned(&header, 2) != X86_PUSH_FROM_GOT)
		return;
	add_depth(rows, machine, start, 8);
	add_depth(rows, machine, start + X86_PUSH_FROM_GOT_BYTES, 16);
	plt_add_entries(rows, entries, end, &rule,
			reader_unsigned(&plt, 4) == X86_ENDBR64 ? X86_IBT_PUSHED : X86_PUSHED);
}

/* Only the header touches the stack, and it leaves the link register as it is. */
static void add_arm64(struct rows *rows, const struct machine *machine, struct reader plt)
{
	uint64_t entries = plt.address + ARM64_HEADER_BYTES;
	uint32_t instruction = reader_unsigned(&plt, 4);

	if (instruction == ARM64_BTI_C)
		instruction = reader_unsigned(&plt, 4);
	if (instruction != ARM64_PUSH_X16_X30)
		return;
	add_depth(rows, machine, plt.address, 16);
	add_depth(rows, machine, entries, 0);
}

void plt_add_rows(struct rows *rows, const struct machine *machine, struct reader plt)
{
	/* Without a header, as in a static program, every stub only jumps. */
	add_depth(rows, machine, plt.address, 0);
	if (machine->is_arm64) {
		add_arm64(rows, machine, plt);
	} else {
		add_x86(rows, machine, plt);
		add_mold_header(rows, machine, plt);
	}
}
