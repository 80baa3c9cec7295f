/*
 * DWARF lets a rule be any program. A table holds the few forms that compilers and hand-written
 * assembly use, and marks the rest as unsupported. Arithmetic is unsigned, so that it only wraps
 * on corrupt input.
 */
#include "exporter/unwind/cfi_rules.h"

#include <dwarf.h>

#include "exporter/unwind/plt.h"

#define MAX_REMEMBERED 16
#define OPCODE_MASK 0xc0 /* three instructions keep their operand in the other bits */

struct state {
	struct unwind_rule rule; /* its kind describes only the CFA */
	bool is_root;
	bool moves_sp;	    /* the caller's stack pointer is not the CFA, as in longjmp() */
	uint8_t plt_pushed; /* in a PLT: how far into each entry its push has been done */
};

struct interpreter {
	const struct machine *machine;
	struct rows *rows;
	struct cfi_entry entry;
	uint64_t address, end;
	struct state state, initial, remembered[MAX_REMEMBERED];
	size_t n_remembered;
};

static bool fits_32_bits(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

static void set_cfa(struct state *state, uint64_t number, uint64_t offset)
{
	bool fits = number < UNWIND_REGISTERS && fits_32_bits(offset);

	state->rule.kind = fits ? UNWIND_REGISTER : UNWIND_UNSUPPORTED;
	state->rule.cfa_register = number;
	state->rule.cfa_offset = offset;
	state->rule.operand = 0;
	state->plt_pushed = 0;
}

static int slot_of(const struct interpreter *in, uint64_t number)
{
	int slot = machine_slot(in->machine, number);

	if (number == in->entry.ra_register)
		return UNWIND_SLOT_RA;
	return slot == UNWIND_SLOT_RA ? -1 : slot;
}

static void set_place(struct interpreter *in, uint64_t number, enum unwind_place place,
		      uint64_t base, uint64_t offset)
{
	struct unwind_rule *rule = &in->state.rule;
	int slot = slot_of(in, number);

	if (number == in->machine->sp)
		in->state.moves_sp = place != UNWIND_SAME;
	if (slot < 0)
		return;
	if (slot == UNWIND_SLOT_RA) {
		in->state.is_root = false;
		if (place == UNWIND_SAME) {
			place = in->machine->is_arm64 ? UNWIND_IN_REGISTER : UNWIND_LOST;
			base = number;
		}
	}
	if (base >= UNWIND_REGISTERS || !fits_32_bits(offset))
		place = UNWIND_LOST;
	rule->place[slot] = place;
	rule->base[slot] = place == UNWIND_LOST ? 0 : base;
	rule->offset[slot] = place == UNWIND_LOST ? 0 : offset;
}

static void set_saved(struct interpreter *in, uint64_t number, uint64_t factored_offset)
{
	set_place(in, number, UNWIND_AT_CFA, 0, factored_offset * in->entry.data_alignment);
}

static void restore(struct interpreter *in, uint64_t number)
{
	const struct unwind_rule *initial = &in->initial.rule;
	int slot = slot_of(in, number);

	if (slot < 0)
		set_place(in, number, UNWIND_SAME, 0, 0);
	else
		set_place(in, number, initial->place[slot], initial->base[slot],
			  initial->offset[slot]);
}

/* Reads DW_OP_bregN, and returns N: a number that is no register's if something else is there. */
static uint64_t read_register_plus(struct reader *expression, uint64_t *ret_offset)
{
	uint64_t number = reader_byte(expression) - DW_OP_breg0;

	*ret_offset = reader_sleb(expression);
	return expression->failed ? UINT64_MAX : number;
}

static void set_place_expression(struct interpreter *in, uint64_t number, struct reader expression)
{
	uint64_t offset, base = read_register_plus(&expression, &offset);

	set_place(in, number, expression.left ? UNWIND_LOST : UNWIND_AT_REGISTER, base, offset);
}

/* Linkers end a PLT's CFA with "+ ((rip & 15) >= N) << 3". Returns N, or 0 for anything else. */
static uint8_t match_plt(struct reader rest)
{
	static const uint8_t before[] = { DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and };
	static const uint8_t after[] = { DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus };
	uint8_t pushed;

	if (rest.left != sizeof(before) + 1 + sizeof(after) ||
	    memcmp(rest.next, before, sizeof(before)) != 0 ||
	    memcmp(rest.next + sizeof(before) + 1, after, sizeof(after)) != 0)
		return 0;
	pushed = rest.next[sizeof(before)] - DW_OP_lit0;
	return pushed < PLT_ENTRY_BYTES ? pushed : 0;
}

static void set_cfa_expression(struct state *state, struct reader expression)
{
	uint64_t offset, number = read_register_plus(&expression, &offset), addend = 0;
	bool is_deref;

	set_cfa(state, number, offset);
	if (state->rule.kind == UNWIND_UNSUPPORTED || !expression.left)
		return;
	state->plt_pushed = match_plt(expression);
	if (state->plt_pushed)
		return;

	is_deref = reader_byte(&expression) == DW_OP_deref;
	if (expression.left)
		addend = reader_byte(&expression) == DW_OP_plus_uconst ? reader_uleb(&expression) :
									 UINT64_MAX;
	is_deref = is_deref && !expression.left && !expression.failed && addend <= INT16_MAX;
	state->rule.kind = is_deref ? UNWIND_DEREF : UNWIND_UNSUPPORTED;
	state->rule.operand = addend;
}

/* Adds the current rule for the code up to `address`. */
static void advance_to(struct interpreter *in, uint64_t address)
{
	const struct state *state = &in->state;

	address = MIN(address, in->end);
	if (address <= in->address)
		return;
	if (state->is_root)
		rows_add_kind(in->rows, in->address, UNWIND_ROOT);
	else if (state->rule.kind == UNWIND_UNSUPPORTED || state->moves_sp ||
		 state->rule.place[UNWIND_SLOT_RA] == UNWIND_LOST)
		rows_add_kind(in->rows, in->address, UNWIND_UNSUPPORTED);
	else if (state->plt_pushed)
		plt_add_entries(in->rows, in->address, address, &state->rule, state->plt_pushed);
	else
		rows_add(in->rows, in->address, &state->rule);
	in->address = address;
}

static void advance(struct interpreter *in, uint64_t factored_delta)
{
	advance_to(in, in->address + factored_delta * in->entry.code_alignment);
}

static struct reader read_block(struct reader *code)
{
	return reader_take(code, reader_uleb(code));
}

/* Runs an instruction whose first operand is a register. Returns false for any other. */
static bool run_register_instruction(struct interpreter *in, uint8_t opcode, struct reader *code)
{
	uint64_t number = reader_uleb(code);

	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		set_saved(in, number, reader_leb128(code, opcode == DW_CFA_offset_extended_sf));
		return true;
	case DW_CFA_restore_extended:
		restore(in, number);
		return true;
	case DW_CFA_undefined:
		set_place(in, number, UNWIND_LOST, 0, 0);
		in->state.is_root |= number == in->entry.ra_register;
		return true;
	case DW_CFA_same_value:
		set_place(in, number, UNWIND_SAME, 0, 0);
		return true;
	case DW_CFA_register:
		set_place(in, number, UNWIND_IN_REGISTER, reader_uleb(code), 0);
		return true;
	case DW_CFA_expression:
		set_place_expression(in, number, read_block(code));
		return true;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		/* A rule that sets the stack pointer to the CFA only repeats the default. */
		if (reader_uleb(code) || number != in->machine->sp)
			set_place(in, number, UNWIND_LOST, 0, 0);
		return true;
	case DW_CFA_val_expression:
		read_block(code);
		set_place(in, number, UNWIND_LOST, 0, 0);
		return true;
	case DW_CFA_def_cfa:
		set_cfa(&in->state, number, reader_uleb(code));
		return true;
	case DW_CFA_def_cfa_sf:
		set_cfa(&in->state, number, reader_sleb(code) * in->entry.data_alignment);
		return true;
	case DW_CFA_def_cfa_register:
		set_cfa(&in->state, number, in->state.rule.cfa_offset);
		return true;
	default:
		return false;
	}
}

static bool run_extended_instruction(struct interpreter *in, uint8_t opcode, struct reader *code)
{
	struct state *state = &in->state;

	switch (opcode) {
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* the walk strips every return address */
		return true;
	case DW_CFA_GNU_args_size:
		reader_uleb(code);
		return true;
	case DW_CFA_set_loc:
		advance_to(in, cfi_read_pointer(code, in->entry.pointer_encoding));
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		advance(in, reader_unsigned(code, 1U << (opcode - DW_CFA_advance_loc1)));
		return true;
	case DW_CFA_remember_state:
		if (in->n_remembered == MAX_REMEMBERED)
			return false;
		in->remembered[in->n_remembered++] = *state;
		return true;
	case DW_CFA_restore_state:
		if (!in->n_remembered)
			return false;
		*state = in->remembered[--in->n_remembered];
		return true;
	case DW_CFA_def_cfa_offset:
		set_cfa(state, state->rule.cfa_register, reader_uleb(code));
		return true;
	case DW_CFA_def_cfa_offset_sf:
		set_cfa(state, state->rule.cfa_register,
			reader_sleb(code) * in->entry.data_alignment);
		return true;
	case DW_CFA_def_cfa_expression:
		set_cfa_expression(state, read_block(code));
		return true;
	default:
		return run_register_instruction(in, opcode, code);
	}
}

static bool run(struct interpreter *in, struct reader code)
{
	while (code.left && !code.failed) {
		uint8_t opcode = reader_byte(&code), operand = opcode & ~OPCODE_MASK;

		if ((opcode & OPCODE_MASK) == DW_CFA_advance_loc)
			advance(in, operand);
		else if ((opcode & OPCODE_MASK) == DW_CFA_offset)
			set_saved(in, operand, reader_uleb(&code));
		else if ((opcode & OPCODE_MASK) == DW_CFA_restore)
			restore(in, operand);
		else if (!run_extended_instruction(in, opcode, &code))
			return false;
	}
	return !code.failed;
}

void cfi_add_rows(const struct cfi *cfi, const struct cfi_function *function,
		  const struct machine *machine, struct rows *rows)
{
	struct interpreter in = {
		.machine = machine,
		.rows = rows,
		.address = function->start,
		.end = function->start + function->size,
	};
	bool ok = cfi_read_entry(cfi, function, &in.entry);

	if (ok && in.entry.is_signal_frame) {
		rows_add_kind(rows, in.address, UNWIND_SIGNAL);
		return;
	}
	set_cfa(&in.state, UINT8_MAX, 0);
	set_place(&in, in.entry.ra_register, UNWIND_SAME, 0, 0);
	in.initial = in.state;
	ok = ok && run(&in, in.entry.initial_instructions);
	in.initial = in.state;
	if (ok && run(&in, in.entry.instructions))
		advance_to(&in, in.end);
	else
		rows_add_kind(rows, in.address, UNWIND_UNSUPPORTED);
}
