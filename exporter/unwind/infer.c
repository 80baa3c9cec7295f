/*
 * Hand-written assembly, the start-up files and all of musl come without call frame information.
 * Searching the stack for likely return addresses would find stale ones, so their rules are worked
 * out here instead, by following each function's paths from its entry and counting what they push.
 *
 * Where functions begin is a guess. A guess stands only if every path agrees on the depth of the
 * stack wherever paths meet, and has emptied it at every return.
 */
#include "exporter/unwind/infer.h"

#include "exporter/base/sorted.h"
#include "exporter/unwind/frame_state.h"

/* Larger ranges, and all code after a file's budget is spent, are left to frame pointers. */
#define MAX_RANGE_BYTES (4 << 20)
#define BUDGET_INSTRUCTIONS 8000000

/* Reading a large symbol table does not pay for a range of a few small functions. */
#define SYMBOLS_FROM_BYTES 512

struct visit {
	uint32_t offset, size;
	struct frame_state state;
};

struct inference {
	const struct image *image;
	const struct machine *machine;
	struct rows *rows;
	GArray *symbols; /* their addresses, in order; NULL until they are needed */
	int64_t budget;

	/* The current range of code. The next two arrays have an element for each of its bytes. */
	struct reader code;
	bool *entries; /* a symbol, a call or a taken address says that a function begins */
	uint32_t *visit_numbers; /* from 1 */
	GArray *visits;
	/*
	 * The state in which a path of this function jumped to an unknown target, if `kind` is set.
	 */
	struct frame_state unfinished;
};

/* One guess at a function's start, and its evidence. Its visits are also the queue of paths. */
struct attempt {
	uint32_t start, first_visit;
	uint8_t clone_syscall; /* the 1-based index of the system call that forks, or 0 */
	bool assumes_noreturn; /* for a call that is followed by aligned code */
	bool confirmed, has_call, has_frame, depth_varies;
	struct frame_state unfinished;
};

struct inference *inference_new(const struct image *image, struct rows *rows)
{
	struct inference *in = g_new0(struct inference, 1);

	in->image = image;
	in->machine = &image->machine;
	in->rows = rows;
	in->budget = BUDGET_INSTRUCTIONS;
	in->visits = g_array_new(false, false, sizeof(struct visit));
	return in;
}

void inference_free(struct inference *in)
{
	if (!in)
		return;
	g_clear_pointer(&in->symbols, g_array_unref);
	g_array_unref(in->visits);
	g_free(in);
}

static struct visit *visit_at(const struct inference *in, uint32_t index)
{
	return &g_array_index(in->visits, struct visit, index);
}

static void add_visit(struct inference *in, uint32_t offset, uint32_t size,
		      const struct frame_state *state)
{
	struct visit visit = { offset, size, *state };

	g_array_append_val(in->visits, visit);
	in->visit_numbers[offset] = in->visits->len;
}

static struct reader skip_padding(const struct machine *machine, struct reader code)
{
	for (struct reader rest = code; rest.left && instruction_read(machine, &rest).is_padding;)
		code = rest;
	return code;
}

static void mark_symbols(struct inference *in)
{
	if (!in->symbols)
		in->symbols = image_list_functions(in->image);

	size_t first = in->code.address ? sorted_count_up_to(in->symbols, in->code.address - 1) : 0;

	for (size_t i = first; i < in->symbols->len; i++) {
		uint64_t offset = g_array_index(in->symbols, uint64_t, i) - in->code.address;

		if (offset >= in->code.left)
			break;
		in->entries[offset] = true;
	}
}

static void mark_entries(struct inference *in)
{
	in->entries[0] = true;
	if (in->code.left >= SYMBOLS_FROM_BYTES)
		mark_symbols(in);
	for (struct reader code = in->code; code.left; in->budget--) {
		struct instruction instruction = instruction_read(in->machine, &code);
		uint64_t offset = instruction.target - in->code.address;

		if (instruction.target && offset < in->code.left &&
		    (instruction.flow == FLOW_CALL || instruction.flow == FLOW_NEXT))
			in->entries[offset] = true;
	}
}

static bool is_another_function(const struct inference *in, const struct attempt *attempt,
				uint64_t offset)
{
	return offset >= in->code.left || (in->entries[offset] && offset != attempt->start);
}

/* Returns false if the path meets another that has a different stack depth. */
static bool queue_path(struct inference *in, struct attempt *attempt, uint64_t offset,
		       const struct frame_state *state)
{
	const struct frame_state *other;

	if (is_another_function(in, attempt, offset))
		return true;
	if (!in->visit_numbers[offset]) {
		add_visit(in, offset, 0, state);
		return true;
	}
	other = &visit_at(in, in->visit_numbers[offset] - 1)->state;
	if (other->depth == DEPTH_UNKNOWN || state->depth == DEPTH_UNKNOWN) {
		attempt->depth_varies |= other->depth != DEPTH_UNKNOWN;
		return true;
	}
	attempt->confirmed |= in->visit_numbers[offset] <= attempt->first_visit;
	return other->depth == state->depth;
}

/* A call that never returns can be followed by another path, or by the next function. */
static bool may_return_to(const struct inference *in, struct attempt *attempt, struct reader code,
			  const struct frame_state *state)
{
	if (!code.left || in->visit_numbers[code.address - in->code.address])
		return false;
	if (!attempt->assumes_noreturn ||
	    skip_padding(in->machine, code).address % FUNCTION_ALIGNMENT)
		return true;
	attempt->unfinished = *state;
	return false;
}

static bool follow_instruction(struct inference *in, struct attempt *attempt, uint32_t index)
{
	struct visit *visit = visit_at(in, index);
	struct reader code = reader_at(in->code, visit->offset);
	struct instruction instruction = instruction_read(in->machine, &code);
	uint64_t next = in->code.left - code.left, target = instruction.target - in->code.address;
	struct frame_state state = visit->state;
	bool is_empty;

	visit->size = next - visit->offset;
	if (--in->budget < 0 || !frame_state_apply(&state, in->machine, &instruction))
		return false;
	is_empty = state.depth == in->machine->call_bytes;
	if (state.kind == UNWIND_ROOT)
		attempt->clone_syscall = state.n_syscalls;
	attempt->has_frame |= !is_empty;

	switch (instruction.flow) {
	case FLOW_RETURN:
		attempt->confirmed |= is_empty;
		return true;
	case FLOW_COMPUTED_JUMP:
		/* With an empty stack it may be a tail call. Otherwise it is a jump table. */
		attempt->confirmed |= is_empty && attempt->has_frame;
		if (!is_empty || !attempt->unfinished.kind)
			attempt->unfinished = state;
		return true;
	case FLOW_TRAP:
		return true;
	case FLOW_CALL:
		attempt->has_call = true;
		return !may_return_to(in, attempt, code, &state) ||
		       queue_path(in, attempt, next, &state);
	case FLOW_JUMP:
		attempt->confirmed |= is_empty && target < in->code.left &&
				      is_another_function(in, attempt, target);
		return queue_path(in, attempt, target, &state);
	case FLOW_BRANCH:
		return queue_path(in, attempt, target, &state) &&
		       queue_path(in, attempt, next, &state);
	default:
		return queue_path(in, attempt, next, &state);
	}
}

static bool is_convincing(const struct inference *in, const struct attempt *attempt,
			  const struct frame_state *guess)
{
	if (guess->kind == UNWIND_ROOT)
		return attempt->has_call;
	if (attempt->confirmed || in->entries[attempt->start])
		return true;
	/* What is left is an endless loop, or the middle of some function. */
	return !attempt->has_call && !attempt->unfinished.kind;
}

static void undo_attempt(struct inference *in, const struct attempt *attempt)
{
	for (guint i = attempt->first_visit; i < in->visits->len; i++)
		in->visit_numbers[visit_at(in, i)->offset] = 0;
	g_array_set_size(in->visits, attempt->first_visit);
}

/* Accepts a guess, and applies what its later paths showed to the instructions visited first. */
static void keep_attempt(struct inference *in, const struct attempt *attempt)
{
	for (guint i = attempt->first_visit; i < in->visits->len; i++) {
		struct frame_state *state = &visit_at(in, i)->state;

		/* The first path may be the one that skipped an alloca(). */
		if (attempt->depth_varies &&
		    state->anchor == in->machine->slot_registers[UNWIND_SLOT_FP])
			state->depth = DEPTH_UNKNOWN;
		if (attempt->clone_syscall && state->n_syscalls == attempt->clone_syscall &&
		    state->kind == UNWIND_REGISTER)
			state->kind = UNWIND_CLONE;
	}
	if (attempt->unfinished.kind)
		in->unfinished = attempt->unfinished;
}

static bool make_attempt(struct inference *in, uint32_t start, struct frame_state guess,
			 bool assumes_noreturn)
{
	struct attempt attempt = { .start = start,
				   .first_visit = in->visits->len,
				   .assumes_noreturn = assumes_noreturn };
	bool ok = true;

	add_visit(in, start, 0, &guess);
	for (guint i = attempt.first_visit; ok && i < in->visits->len; i++)
		ok = follow_instruction(in, &attempt, i);
	ok = ok && is_convincing(in, &attempt, &guess);

	if (ok)
		keep_attempt(in, &attempt);
	else
		undo_attempt(in, &attempt);
	return ok;
}

static bool try_guess(struct inference *in, uint32_t start, struct frame_state guess)
{
	return make_attempt(in, start, guess, false) || make_attempt(in, start, guess, true);
}

/* Returns the size of the call of rt_sigreturn that starts `code`, or 0. */
static size_t match_sigreturn(const struct machine *machine, struct reader code)
{
	static const uint8_t x86[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t arm64[] = { 0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4 };
	size_t size = machine->is_arm64 ? sizeof(arm64) : sizeof(x86);

	return code.left >= size && memcmp(code.next, machine->is_arm64 ? arm64 : x86, size) == 0 ?
		       size :
		       0;
}

/* Guesses the frame state at an instruction that no path has reached. */
static void guess_at(struct inference *in, uint32_t offset, const struct instruction *instruction)
{
	size_t sigreturn_bytes = match_sigreturn(in->machine, reader_at(in->code, offset));

	if (sigreturn_bytes) {
		add_visit(in, offset, sigreturn_bytes,
			  &(struct frame_state){ .kind = UNWIND_SIGNAL });
		return;
	}
	if (in->code.address + offset == in->image->entry &&
	    try_guess(in, offset, frame_state_at_entry(in->machine, UNWIND_ROOT)))
		return;
	/* glibc ends clone()'s CFI just before the system call, which returns twice. */
	if (offset == 0 && instruction->flow == FLOW_SYSCALL &&
	    try_guess(in, offset, frame_state_at_entry(in->machine, UNWIND_CLONE)))
		return;

	if (in->entries[offset])
		in->unfinished.kind = UNWIND_NO_RULE;
	if (!in->unfinished.kind || !try_guess(in, offset, in->unfinished))
		try_guess(in, offset, frame_state_at_entry(in->machine, UNWIND_REGISTER));
}

static void guess_all(struct inference *in)
{
	bool may_begin = true; /* the previous instruction does not fall through */

	for (uint64_t offset = 0, next; offset < in->code.left && in->budget > 0; offset = next) {
		struct reader code = reader_at(in->code, offset);
		struct instruction instruction = instruction_read(in->machine, &code);

		/* The decoder cannot tell a single zero of padding from an instruction's start. */
		next = offset + 1;
		if (may_begin && !in->machine->is_arm64 && !in->visit_numbers[offset] &&
		    !in->code.next[offset] && (in->code.address + next) % FUNCTION_ALIGNMENT == 0)
			continue;
		if (!in->visit_numbers[offset] && !instruction.is_padding &&
		    (may_begin || in->entries[offset]))
			guess_at(in, offset, &instruction);
		if (!instruction.is_padding)
			may_begin = instruction.flow >= FLOW_JUMP || in->visit_numbers[offset];

		/* Data among the code can put the decoder out of step. */
		for (; next < in->code.left - code.left; next++)
			if (in->entries[next] && !in->visit_numbers[offset])
				break;
	}
}

static void add_rows(struct inference *in)
{
	for (uint64_t offset = 0; offset < in->code.left; offset++) {
		uint64_t address = in->code.address + offset;
		const struct visit *visit;
		struct unwind_rule rule;

		if (!in->visit_numbers[offset])
			continue;
		visit = visit_at(in, in->visit_numbers[offset] - 1);
		rule = frame_state_rule(&visit->state, in->machine);
		/*
		 * Handlers return to the trampoline's start; callers are looked up a byte earlier.
		 */
		rows_add(in->rows, address - (rule.kind == UNWIND_SIGNAL), &rule);
		rows_add_kind(in->rows, address + visit->size, UNWIND_NO_RULE);
		offset += visit->size - 1;
	}
}

void inference_add_rows(struct inference *in, struct reader code)
{
	rows_add_kind(in->rows, code.address, UNWIND_NO_RULE);
	code = skip_padding(in->machine, code);
	if (!code.left || code.left > MAX_RANGE_BYTES || in->budget <= 0)
		return;

	in->code = code;
	in->entries = g_new0(bool, code.left);
	in->visit_numbers = g_new0(uint32_t, code.left);
	g_array_set_size(in->visits, 0);
	mark_entries(in);
	guess_all(in);
	add_rows(in);
	g_free(in->entries);
	g_free(in->visit_numbers);
}
