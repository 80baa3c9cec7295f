#define UNWIND_IMPLEMENTATION
#define UNWIND_ASKS_RUNTIMES
#include "exporter/stacks/walk.h"

#include "bpf/runtimes/interleave.h"
#include "exporter/runtimes/runtime.h"

/* The most that one walk reads in place, wherever the process's pointers lead it. */
#define MAX_PAGES_IN_PLACE 768
/* The first read is at the stack pointer, and this many pages hold most stacks. */
#define FIRST_PAGES 3

struct attempt {
	struct walk *walk;
	const struct walk_ops *ops;
	struct mapping mapping; /* the last one that was found */
	struct walk_file file;	/* the same */
	struct runtime_walk runtime;
	struct jit_walk jit;
	void *jit_state;
	bool lacks_layout;
};

struct walk *walk_new(const struct thread_state *thread, unsigned int type)
{
	struct walk *walk = g_new0(struct walk, 1);

	walk->thread = *thread;
	walk->trace = trace_new(type);
	walk->mappings = g_array_new(false, false, sizeof(struct mapping));
	walk->pages = g_array_new(false, false, sizeof(struct record_copy_page));
	return walk;
}

void walk_free(struct walk *walk)
{
	if (!walk)
		return;
	trace_unref(walk->trace);
	g_array_unref(walk->mappings);
	g_array_unref(walk->pages);
	g_free(walk->interpreted);
	g_free(walk);
}

static size_t interpreted_size_bytes(const struct interpreted_stack *stack)
{
	return stack ? offsetof(struct interpreted_stack, words) + stack->n_words * sizeof(__u64) :
		       0;
}

void walk_set_interpreted(struct walk *walk, const struct interpreted_stack *stack)
{
	walk->interpreted = g_memdup2(stack, interpreted_size_bytes(stack));
}

size_t walk_size_bytes(const struct walk *walk)
{
	return sizeof(*walk) + walk->mappings->len * sizeof(struct mapping) +
	       walk->pages->len * sizeof(struct record_copy_page) +
	       interpreted_size_bytes(walk->interpreted);
}

static gint mapping_compare(gconstpointer address, gconstpointer mapping)
{
	const struct unwind_code *code = &((const struct mapping *)mapping)->code;

	return (*(uint64_t *)address >= code->end) - (*(uint64_t *)address < code->start);
}

/* The probe sends the mappings in order of address. */
static const struct mapping *copied_mapping(const struct walk *walk, uint64_t address)
{
	if (!walk->mappings->len)
		return NULL;
	return bsearch(&address, walk->mappings->data, walk->mappings->len, sizeof(struct mapping),
		       mapping_compare);
}

static void request_file_at(const struct walk *walk, const struct walk_ops *ops, uint64_t address)
{
	const struct mapping *mapping = copied_mapping(walk, address);

	if (mapping && mapping->code.key)
		ops->request_file(ops->context, mapping, &walk->thread);
}

void walk_request_files(const struct walk *walk, const struct walk_ops *ops)
{
	request_file_at(walk, ops, walk->thread.pc);
	for (guint i = 0; i < walk->pages->len; i++) {
		const struct record_copy_page *page = &g_array_index(walk->pages, typeof(*page), i);

		for (size_t at = 0; at < COPY_PAGE_BYTES; at += sizeof(uint64_t))
			if (page->address + at >= walk->thread.registers[UNWIND_SP])
				request_file_at(walk, ops, *(uint64_t *)&page->bytes[at]);
	}
}

static const uint8_t *page_at(struct attempt *attempt, uint64_t address)
{
	const struct walk *walk = attempt->walk;
	guint n_pages = walk->pages->len;

	for (guint i = n_pages; i-- > 0;)
		if (g_array_index(walk->pages, struct record_copy_page, i).address == address)
			return g_array_index(walk->pages, struct record_copy_page, i).bytes;

	if (!walk->in_place || n_pages >= MAX_PAGES_IN_PLACE ||
	    !attempt->ops->read_pages(attempt->ops->context, &walk->thread, address,
				      n_pages ? 1 : FIRST_PAGES, walk->pages))
		return NULL;
	return g_array_index(walk->pages, struct record_copy_page, n_pages).bytes;
}

static bool unwind_read(void *env, __u64 address, void *ret, __u32 size_bytes)
{
	for (size_t done = 0, n; done < size_bytes; done += n) {
		size_t skip = (address + done) % COPY_PAGE_BYTES;
		const uint8_t *page = page_at(env, address + done - skip);

		if (!page)
			return false;
		n = MIN(size_bytes - done, COPY_PAGE_BYTES - skip);
		memcpy((char *)ret + done, page + skip, n);
	}
	return true;
}

/* Code that a program has moved to anonymous memory is placed by its file's segments. */
static void place_remapped_code(const struct walk_ops *ops, struct unwind_code *code)
{
	struct walk_file file;

	if (ops->find_file(ops->context, code->key, &file))
		unwind_place_copy(code, file.table);
}

static bool unwind_find_code(void *env, __u64 address, struct unwind_code *ret)
{
	struct attempt *attempt = env;
	const struct walk *walk = attempt->walk;
	const struct mapping *copied = copied_mapping(walk, address);

	if (copied)
		attempt->mapping = *copied;
	else if (walk->mappings->len ||
		 !attempt->ops->find_mapping(attempt->ops->context, &walk->thread.task, address,
					     &attempt->mapping))
		return false;
	if (attempt->mapping.code.landmark != UNWIND_PLACED)
		place_remapped_code(attempt->ops, &attempt->mapping.code);
	*ret = attempt->mapping.code;
	return true;
}

static void *unwind_find_table(void *env, __u64 key)
{
	struct attempt *attempt = env;
	const struct walk_ops *ops = attempt->ops;
	struct walk_file *file = &attempt->file;

	if (!ops->find_file(ops->context, key, file))
		return NULL;
	/* A thread that only sleeps is never sampled, so no probe reports that it maps the file. */
	if (file->wants_user && attempt->mapping.code.key == key)
		ops->request_file(ops->context, &attempt->mapping, &attempt->walk->thread);
	if (file->interpreter->runtime_id && !attempt->runtime.eval_address)
		runtime_walk_locate(&attempt->runtime, file->interpreter, &attempt->mapping.code);
	return file;
}

static const union unwind_block *unwind_table_block(void *table, __u32 index)
{
	const struct walk_file *file = table;

	return index < file->table_bytes / sizeof(union unwind_block) ? &file->table[index] : NULL;
}

static void unwind(struct attempt *attempt, struct unwind_walk *state)
{
	const struct thread_state *thread = &attempt->walk->thread;

	state->pc = thread->pc;
	memcpy(state->registers, thread->registers, sizeof(state->registers));
	unwind_begin(state);
	if (thread->pc == PC_NO_STACK || thread->pc == PC_UNREADABLE)
		state->status = thread->pc == PC_NO_STACK ? UNWIND_COMPLETE : UNWIND_BROKEN;
	for (int i = 0; i < UNWIND_MAX_STEPS && state->status == UNWIND_GOING; i++)
		unwind_step(state, attempt);
}

static void send_interpreted(void *attempt, const struct record_interpreted *record)
{
	const struct walk_ops *ops = ((struct attempt *)attempt)->ops;

	ops->add_interpreted(ops->context, record);
}

static bool knows_frame(void *attempt, __u64 frame)
{
	const struct walk_ops *ops = ((struct attempt *)attempt)->ops;

	return ops->knows_frame(ops->context, frame);
}

/* A copy has only the stack, and a runtime needs its own structures too. */
static int unwind_jit_frame(struct unwind_walk *walk, void *env)
{
	struct attempt *attempt = env;
	const struct walk_ops *ops = attempt->ops;
	const struct jit_layout *layout =
		ops->find_layout ? ops->find_layout(ops->context, &attempt->walk->thread.process) :
				   NULL;
	struct runtime_env reader = { unwind_read, send_interpreted, attempt, knows_frame };

	attempt->lacks_layout = ops->find_layout && !layout;
	if (!layout || !attempt->walk->in_place)
		return UNWIND_JIT_UNKNOWN;

	attempt->jit.seed = ops->seed;
	attempt->jit.env = (uintptr_t)&reader;
	attempt->jit.pid = attempt->walk->thread.process.pid;
	attempt->jit.tid = attempt->walk->thread.task.tid;
	attempt->jit.layout = *layout;

	int verdict = runtimes_unwind_frame(&attempt->jit_state, &attempt->jit, walk);

	attempt->jit.env = 0;
	return verdict;
}

static void walk_interpreter(struct attempt *attempt)
{
	attempt->runtime.seed = attempt->ops->seed;
	runtime_walk_set_thread(&attempt->runtime, &attempt->walk->thread);
	runtimes_walk(&attempt->runtime,
		      &(struct runtime_env){ unwind_read, send_interpreted, .context = attempt });
}

static void interleave(const struct attempt *attempt, struct unwind_walk *state)
{
	struct interleaving merged = {};
	__u64 frames[UNWIND_MAX_FRAMES];

	while (merged.status == UNWIND_GOING)
		interleave_step(&merged, state, &attempt->runtime.interpreter,
				&attempt->runtime.result.stack, frames);
	memcpy(state->frames, frames, merged.n_frames * sizeof(frames[0]));
	state->n_frames = merged.n_frames;
	state->status = merged.status;
}

static void unwind_in_place(struct attempt *attempt, struct unwind_walk *state)
{
	struct walk *walk = attempt->walk;

	unwind(attempt, state);
	g_clear_pointer(&attempt->jit_state, g_free);
	if (attempt->runtime.eval_address)
		walk_interpreter(attempt);

	/* Ten thousand threads can be waiting for one table, so none keeps its pages. */
	g_array_unref(walk->pages);
	walk->pages = g_array_new(false, false, sizeof(struct record_copy_page));

	/* If the thread has run, only the frame that came from its registers can be trusted. */
	if (!attempt->ops->task_is_still(attempt->ops->context, &walk->thread.task,
					 walk->switches)) {
		state->n_frames = MIN(state->n_frames, 1);
		state->status = UNWIND_BROKEN;
		attempt->runtime.result.stack.n_words = 0;
	}
}

/* Returns whether the file is loading. We request it only once, or the walk might never end. */
static bool await_file(struct attempt *attempt, const struct unwind_code *code)
{
	struct walk *walk = attempt->walk;
	const struct walk_ops *ops = attempt->ops;
	struct unwind_code again;

	if (walk->awaited_key != code->key && unwind_find_code(attempt, code->start, &again))
		ops->request_file(ops->context, &attempt->mapping, &walk->thread);
	walk->awaited_key = code->key;
	return ops->file_is_loading(ops->context, code->key);
}

bool walk_attempt(struct walk *walk, const struct walk_ops *ops, bool may_wait, struct trace *trace)
{
	struct attempt attempt = { .walk = walk, .ops = ops };
	uint32_t n_kernel = walk->thread.n_kernel_frames;
	struct unwind_walk state = {};
	uint64_t frames[MAX_FRAMES];

	if (walk->in_place && walk->thread.pc != PC_NO_STACK)
		unwind_in_place(&attempt, &state);
	else
		unwind(&attempt, &state);
	if (state.status == UNWIND_NEEDS_TABLE && await_file(&attempt, &state.code) && may_wait)
		return false;
	if (attempt.lacks_layout && walk->in_place && may_wait && !walk->awaits_layout &&
	    ops->layout_is_expected(ops->context, &walk->thread.process)) {
		walk->awaits_layout = true;
		return false;
	}

	if (walk->interpreted)
		memcpy(&attempt.runtime.result.stack, walk->interpreted,
		       interpreted_size_bytes(walk->interpreted));
	if (attempt.runtime.result.stack.n_words)
		interleave(&attempt, &state);

	memcpy(frames, walk->thread.kernel_frames, n_kernel * sizeof(frames[0]));
	memcpy(frames + n_kernel, state.frames, state.n_frames * sizeof(frames[0]));
	trace_fill(trace, frames, n_kernel + state.n_frames, state.status, &walk->thread.process);
	return true;
}
