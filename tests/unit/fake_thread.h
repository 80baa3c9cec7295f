/* A thread for the daemon's walk: one page of memory, and a few files with simple unwind tables. */
#pragma once

#include "exporter/stacks/symbolizer.h"
#include "exporter/stacks/walk.h"

/* Files are numbered from 1. That number is both their key and their id. */
#define FAKE_FILES 4
#define FAKE_CODE(file, offset) ((uint64_t)(file) << 20 | (offset))
/* Code from this offset on has no caller. All other code has a frame of one return address. */
#define FAKE_ROOT 0xf00

#define FAKE_MEMORY 0x7000000
#define FAKE_SP_WORD 256

struct fake_file {
	enum {
		FAKE_READY,
		FAKE_LOADING,
		FAKE_MISSING
	} state;
	union unwind_block table[3];
	struct interpreter interpreter;
	bool wants_user;
	unsigned int n_requests;
};

struct fake_thread {
	struct walk_ops ops;
	struct symbolizer *symbolizer; /* gets the interpreted frames, if there are any */
	struct thread_state state;
	uint64_t memory[COPY_PAGE_BYTES / sizeof(uint64_t)];
	struct fake_file files[FAKE_FILES];
	bool has_run;
	unsigned int n_reads;
};

static inline void fill_table(union unwind_block *table, uint32_t file_id)
{
	table[0].header.file_id = file_id;
	table[0].header.n_row_blocks = 1;
	table[0].header.n_rules = 2;
	for (int i = 2; i < UNWIND_BLOCK_ROWS; i++)
		table[1].rows.delta[i] = UNWIND_NO_ROW;
	table[1].rows.delta[1] = FAKE_ROOT;
	table[1].rows.rule[1] = 1;
	table[2].rules[0] = (struct unwind_rule){
		.kind = UNWIND_REGISTER,
		.cfa_register = UNWIND_SP,
		.cfa_offset = 8,
		.place[UNWIND_SLOT_RA] = UNWIND_AT_CFA,
		.offset[UNWIND_SLOT_RA] = -8,
	};
	table[2].rules[1].kind = UNWIND_ROOT;
}

static inline struct fake_file *file_of(void *thread, uint64_t key)
{
	return &((struct fake_thread *)thread)->files[key];
}

static inline bool find_file(void *thread, uint64_t key, struct walk_file *ret)
{
	const struct fake_file *file = file_of(thread, key);

	*ret = (struct walk_file){ file->table, sizeof(file->table), &file->interpreter,
				   file->wants_user };
	return file->state == FAKE_READY;
}

static inline void request_file(void *thread, const struct mapping *mapping,
				const struct thread_state *state G_GNUC_UNUSED)
{
	file_of(thread, mapping->code.key)->n_requests++;
}

static inline bool file_is_loading(void *thread, uint64_t key)
{
	return file_of(thread, key)->state == FAKE_LOADING;
}

static inline struct mapping mapping_of(uint64_t key)
{
	return (struct mapping){
		.code = { .start = FAKE_CODE(key, 0), .end = FAKE_CODE(key + 1, 0), .key = key },
	};
}

static inline bool find_mapping(void *thread G_GNUC_UNUSED,
				const struct task_ref *task G_GNUC_UNUSED, uint64_t address,
				struct mapping *ret)
{
	*ret = mapping_of(address / FAKE_CODE(1, 0));
	return ret->code.key && ret->code.key < FAKE_FILES;
}

static inline void append_page(const struct fake_thread *thread, GArray *pages)
{
	struct record_copy_page page = { .address = FAKE_MEMORY };

	memcpy(page.bytes, thread->memory, sizeof(page.bytes));
	g_array_append_val(pages, page);
}

static inline size_t read_pages(void *context, const struct thread_state *state G_GNUC_UNUSED,
				uint64_t address, size_t count G_GNUC_UNUSED, GArray *pages)
{
	struct fake_thread *thread = context;

	thread->n_reads++;
	if (address != FAKE_MEMORY)
		return 0;
	append_page(thread, pages);
	return 1;
}

static inline bool task_is_still(void *thread, const struct task_ref *task G_GNUC_UNUSED,
				 uint64_t switches G_GNUC_UNUSED)
{
	return !((struct fake_thread *)thread)->has_run;
}

static inline void add_interpreted(void *thread, const struct record_interpreted *record)
{
	symbolizer_add_interpreted(((struct fake_thread *)thread)->symbolizer, record);
}

/* `addresses` has the pc, then the return addresses, then 0. Free the result with g_free(). */
static inline struct fake_thread *fake_thread_new(const uint64_t *addresses)
{
	struct fake_thread *thread = g_new0(struct fake_thread, 1);

	thread->ops = (struct walk_ops){
		.context = thread,
		.find_file = find_file,
		.request_file = request_file,
		.file_is_loading = file_is_loading,
		.find_mapping = find_mapping,
		.read_pages = read_pages,
		.task_is_still = task_is_still,
		.add_interpreted = add_interpreted,
	};
	thread->state.pc = addresses[0];
	thread->state.registers[UNWIND_SP] = FAKE_MEMORY + FAKE_SP_WORD * sizeof(uint64_t);
	for (size_t i = 1; addresses[i]; i++)
		thread->memory[FAKE_SP_WORD + i - 1] = addresses[i];
	for (uint32_t id = 1; id < FAKE_FILES; id++)
		fill_table(thread->files[id].table, id);
	return thread;
}

static inline struct walk *fake_thread_copy(const struct fake_thread *thread)
{
	struct walk *walk = walk_new(&thread->state, 0);

	for (uint64_t key = 1; key < FAKE_FILES; key++) {
		struct mapping mapping = mapping_of(key);

		g_array_append_val(walk->mappings, mapping);
	}
	append_page(thread, walk->pages);
	return walk;
}

static inline struct walk *fake_thread_in_place(const struct fake_thread *thread)
{
	struct walk *walk = walk_new(&thread->state, 0);

	walk->in_place = true;
	return walk;
}
