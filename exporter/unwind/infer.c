/*
 * Hand-written assembly, the start-up files and all of musl come without call frame information.
 * Searching the stack for likely return addresses would find stale ones, so their rules are worked
 * out here instead, by following each function's paths from its entry and counting what they push.
 *
 * Where functions begin is a guess. A guess stands only if every path agrees on the depth of the
 * stack wherever paths meet, and has emptied it at every return.
 */
#include "exporter/unwind/infer.h"

#include "exporter/unwind/trace.h"

/* Larger stretches, and whatever follows a file's budget, are left to frame pointers. */
#define MAX_STRETCH_BYTES (4 << 20)
#define BUDGET_INSTRUCTIONS 8000000

/* Reading a large symbol table does not pay for a stretch of a few small functions. */
#define SYMBOLS_FROM_BYTES 512

enum entry {
	ENTRY_UNKNOWN,
	ENTRY_NAMED,  /* by a symbol, or by being the first */
	ENTRY_CALLED, /* or its address is taken */
};

struct visit {
	uint32_t offset, size;
	struct trace trace;
};

struct inference {
	const struct image *image;
	const struct machine *machine;
	struct rows *rows;
	GArray *symbols; /* their addresses, in order; NULL until they are needed */
	int64_t budget;

	/* The stretch at hand. The two arrays have an element for each of its bytes. */
	struct reader code;
	uint8_t *entries;
	uint32_t *visit_numbers; /* from 1 */
	GArray *visits;
	struct trace at_switch; /* of the latest computed jump in this function, if it has a kind */
};

/* One guess, and the evidence for it. Its visits are also the queue of paths to follow. */
struct attempt {
	uint32_t start, first_visit;
	bool confirmed, has_call, moves_sp_freely;
	struct trace at_switch;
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
		      const struct trace *trace)
{
	struct visit visit = { offset, size, *trace };

	g_array_append_val(in->visits, visit);
	in->visit_numbers[offset] = in->visits->len;
}

static void mark_symbols(struct inference *in)
{
	guint low = 0;

	if (!in->symbols)
		in->symbols = image_list_functions(in->image);
	for (guint high = in->symbols->len; low < high;) {
		guint middle = (low + high) / 2;

		if (g_array_index(in->symbols, uint64_t, middle) < in->code.address)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < in->symbols->len; low++) {
		uint64_t offset = g_array_index(in->symbols, uint64_t, low) - in->code.address;

		if (offset >= in->code.left)
			break;
		in->entries[offset] = ENTRY_NAMED;
	}
}

static void mark_entries(struct inference *in)
{
	in->entries[0] = ENTRY_NAMED;
	if (in->code.left >= SYMBOLS_FROM_BYTES)
		mark_symbols(in);
	for (struct reader code = in->code; code.left; in->budget--) {
		struct instruction instruction = instruction_read(in->machine, &code);
		uint64_t offset = instruction.target - in->code.address;

		if (instruction.target && offset < in->code.left &&
		    (instruction.flow == FLOW_CALL || instruction.flow == FLOW_NEXT))
			in->entries[offset] = ENTRY_CALLED;
	}
}

static bool is_another_function(const struct inference *in, const struct attempt *attempt,
				uint64_t offset)
{
	return offset >= in->code.left || (in->entries[offset] && offset != attempt->start);
}

/* Queues a path. False if it meets another that disagrees. */
static bool reach(struct inference *in, struct attempt *attempt, uint64_t offset,
		  const struct trace *trace)
{
	const struct trace *other;

	if (is_another_function(in, attempt, offset))
		return true;
	if (!in->visit_numbers[offset]) {
		add_visit(in, offset, 0, trace);
		return true;
	}
	other = &visit_at(in, in->visit_numbers[offset] - 1)->trace;
	if (other->depth == DEPTH_UNKNOWN || trace->depth == DEPTH_UNKNOWN)
		return true;
	attempt->confirmed |= in->visit_numbers[offset] <= attempt->first_visit;
	return other->depth == trace->depth;
}

static bool follow(struct inference *in, struct attempt *attempt, uint32_t index)
{
	struct visit *visit = visit_at(in, index);
	struct reader code = reader_at(in->code, visit->offset);
	struct instruction instruction = instruction_read(in->machine, &code);
	uint64_t next = in->code.left - code.left, target = instruction.target - in->code.address;
	struct trace trace = visit->trace;
	bool is_empty;

	visit->size = next - visit->offset;
	if (--in->budget < 0 || !trace_apply(&trace, in->machine, &instruction))
		return false;
	is_empty = trace.depth == in->machine->call_bytes;
	attempt->moves_sp_freely |= trace.depth == DEPTH_UNKNOWN;

	switch (instruction.flow) {
	case FLOW_RETURN:
		attempt->confirmed |= is_empty;
		return true;
	case FLOW_COMPUTED_JUMP:
		attempt->at_switch = trace;
		return true;
	case FLOW_TRAP:
		return true;
	case FLOW_CALL:
		attempt->has_call = true;
		/* If what follows is known otherwise, the callee may be one that never returns. */
		return (next < in->code.left && in->visit_numbers[next]) ||
		       reach(in, attempt, next, &trace);
	case FLOW_JUMP:
		attempt->confirmed |= is_empty && target < in->code.left &&
				      is_another_function(in, attempt, target);
		return reach(in, attempt, target, &trace);
	case FLOW_BRANCH:
		return reach(in, attempt, target, &trace) && reach(in, attempt, next, &trace);
	default:
		return reach(in, attempt, next, &trace);
	}
}

static bool is_convincing(const struct inference *in, const struct attempt *attempt,
			  const struct trace *guess)
{
	if (guess->kind == UNWIND_ROOT)
		return attempt->has_call;
	if (attempt->confirmed || in->entries[attempt->start] == ENTRY_CALLED)
		return true;
	/* An interpreter's handlers jump from one to the next, inside a frame that is not theirs.
	 */
	if (attempt->at_switch.kind)
		return false;
	return in->entries[attempt->start] || !attempt->has_call;
}

static bool try_guess(struct inference *in, uint32_t start, struct trace guess)
{
	struct attempt attempt = { .start = start, .first_visit = in->visits->len };
	bool ok = true;

	add_visit(in, start, 0, &guess);
	for (guint i = attempt.first_visit; ok && i < in->visits->len; i++)
		ok = follow(in, &attempt, i);
	ok = ok && is_convincing(in, &attempt, &guess);

	for (guint i = attempt.first_visit; i < in->visits->len; i++) {
		struct visit *visit = visit_at(in, i);

		if (!ok)
			in->visit_numbers[visit->offset] = 0;
		/* The path that came first may be the one that skipped an alloca(). */
		else if (attempt.moves_sp_freely &&
			 visit->trace.anchor == in->machine->slot_registers[UNWIND_SLOT_FP])
			visit->trace.depth = DEPTH_UNKNOWN;
	}
	if (!ok)
		g_array_set_size(in->visits, attempt.first_visit);
	else if (attempt.at_switch.kind)
		in->at_switch = attempt.at_switch;
	return ok;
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

/* For an instruction that no path has reached. */
static void guess_at(struct inference *in, uint32_t offset, const struct instruction *instruction)
{
	size_t sigreturn_bytes = match_sigreturn(in->machine, reader_at(in->code, offset));

	if (sigreturn_bytes) {
		add_visit(in, offset, sigreturn_bytes, &(struct trace){ .kind = UNWIND_SIGNAL });
		return;
	}
	if (in->code.address + offset == in->image->entry &&
	    try_guess(in, offset, trace_begin(in->machine, UNWIND_ROOT)))
		return;
	/* glibc ends clone()'s description just before the system call, as it has two outcomes. */
	if (offset == 0 && instruction->flow == FLOW_SYSCALL &&
	    try_guess(in, offset, trace_begin(in->machine, UNWIND_CLONE)))
		return;

	if (in->entries[offset])
		in->at_switch.kind = UNWIND_NO_RULE;
	if (!in->at_switch.kind || !try_guess(in, offset, in->at_switch))
		try_guess(in, offset, trace_begin(in->machine, UNWIND_REGISTER));
}

static void guess_all(struct inference *in)
{
	bool may_begin = true; /* the instruction before does not run on into this one */

	for (uint64_t offset = 0, next; offset < in->code.left && in->budget > 0; offset = next) {
		struct reader code = reader_at(in->code, offset);
		struct instruction instruction = instruction_read(in->machine, &code);

		if (!in->visit_numbers[offset] && !instruction.is_padding &&
		    (may_begin || in->entries[offset]))
			guess_at(in, offset, &instruction);
		if (!instruction.is_padding)
			may_begin = instruction.flow >= FLOW_JUMP || in->visit_numbers[offset];

		/* Data among the code can put the decoder out of step. */
		for (next = offset + 1; next < in->code.left - code.left; next++)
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
		rule = trace_rule(&visit->trace, in->machine);
		/* A handler returns to the trampoline's start, and callers are looked up a byte
		 * back. */
		rows_add(in->rows, address - (rule.kind == UNWIND_SIGNAL), &rule);
		rows_add_kind(in->rows, address + visit->size, UNWIND_NO_RULE);
		offset += visit->size - 1;
	}
}

void inference_add_rows(struct inference *in, struct reader code)
{
	rows_add_kind(in->rows, code.address, UNWIND_NO_RULE);
	for (struct reader rest = code;
	     rest.left && instruction_read(in->machine, &rest).is_padding;)
		code = rest;
	if (!code.left || code.left > MAX_STRETCH_BYTES || in->budget <= 0)
		return;

	in->code = code;
	in->entries = g_malloc0(code.left);
	in->visit_numbers = g_new0(uint32_t, code.left);
	g_array_set_size(in->visits, 0);
	mark_entries(in);
	guess_all(in);
	add_rows(in);
	g_free(in->entries);
	g_free(in->visit_numbers);
}
