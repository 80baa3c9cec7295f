/* Finds the name, class, file and line of a Ruby frame. A part of ruby.h. */
#pragma once

#include "bpf/runtimes/ruby_objects.h"

/* Copies and hashes the frame's string for that part, unless the last frame had the same. */
UNWIND_NOINLINE int ruby_copy_text(struct ruby_state *state, __u64 part)
{
	UNWIND_BARRIER_VAR(part);
	if (!state || part >= RUBY_PARTS || state->copied[part] == state->wanted[part])
		return 0;

	struct ruby_text *text = &state->record.texts[part];
	__u64 string = state->wanted[part], *head = state->head, size_bytes;
	struct stack_id hash = state->seed;

	state->copied[part] = string;
	state->hashes[part] = hash;
	text->size_bytes = 0;
	if (!string || !ruby_read(state, string, head, 32) ||
	    (head[0] & RUBY_TYPE_MASK) != RUBY_STRING)
		return 0;
	/* This leaves the length in the third word, and the address of the bytes in the fourth. */
	if (!(head[0] & RUBY_STRING_IS_APART)) {
		head[3] = string + 24;
		if (state->layout.version == 31)
			head[2] = head[0] >> 14 & 31, head[3] = string + 16;
	}
	UNWIND_BARRIER();
	if (head[2] > RUBY_TEXT_BYTES)
		head[3] += head[2] - RUBY_TEXT_BYTES, head[2] = RUBY_TEXT_BYTES;
	UNWIND_BARRIER();
	size_bytes = head[2];
	UNWIND_BARRIER_VAR(size_bytes);
	if (size_bytes > RUBY_TEXT_BYTES || !ruby_read(state, head[3], text->words, size_bytes))
		return 0;
	__builtin_memset((__u8 *)text->words + size_bytes, 0, 8);
	text->size_bytes = size_bytes;
	UNWIND_BARRIER();
	for (__u64 i = 0; i < RUBY_TEXT_BYTES / 8 && i * 8 < text->size_bytes; i++) {
		stack_id_add(&hash, text->words[i]);
		UNWIND_BARRIER();
	}
	stack_id_add(&hash, text->size_bytes);
	state->hashes[part] = hash;
	return 0;
}

/*
 * Code has an entry for each run of instructions that share a line, and an index of where the runs
 * start. For the first positions the index has the count of runs so far, in 7 bits each. Then come
 * blocks: the count before the block, that before each of its words but the first, and the words,
 * with a bit for each position.
 */
#define RUBY_DIRECT_POSITIONS 54
#define RUBY_DIRECT_BYTES 48
#define RUBY_BLOCK_POSITIONS 512
#define RUBY_BLOCK_BYTES 80
#define RUBY_RUN_BYTES 12

/* Returns how many runs start at or before the position, or 0 if that cannot be read. */
UNWIND_NOINLINE __u64 ruby_count_runs(const struct ruby_state *state, __u64 index, __u64 position)
{
	if (position < RUBY_DIRECT_POSITIONS)
		return ruby_word(state, index + position / 9 * 8) >> position % 9 * 7 & 0x7f;
	position -= RUBY_DIRECT_POSITIONS;

	__u64 block =
		index + RUBY_DIRECT_BYTES + position / RUBY_BLOCK_POSITIONS * RUBY_BLOCK_BYTES;
	__u64 word = position % RUBY_BLOCK_POSITIONS / 64, before[2];

	if (!state || !ruby_read(state, block, before, sizeof(before)))
		return 0;

	__u64 bits = ruby_word(state, block + 16 + 8 * word) << (63 - position % 64);

	return (__u32)before[0] + (word ? before[1] >> 9 * (word - 1) & 0x1ff : 0) +
	       __builtin_popcountll(bits);
}

/* Sets the record's line, for the code whose body has just been fetched. */
UNWIND_INLINE void ruby_find_line(struct ruby_state *state)
{
	__u64 lines = state->layout.body_lines, run = 1;
	/* `pc` is past the instruction. YJIT leaves it unset until a frame first calls out. */
	__u64 position = (state->frame.pc - state->head[1]) / 8 - 1;

	state->record.line = state->record.first_line;
	if (position >= state->head[0] >> 32)
		return;
	if ((__u32)ruby_field(state, lines + 16) > 1)
		run = ruby_count_runs(state, ruby_field(state, lines + 24), position);
	if (run - 1 >= (__u32)ruby_field(state, lines + 16) ||
	    !ruby_read(state, ruby_field(state, lines) + (run - 1) * RUBY_RUN_BYTES,
		       &state->record.line, sizeof(state->record.line)))
		state->record.line = 0;
}

#define RUBY_BODY_BYTES 160 /* every version has the fields that we need before this */

/* For a frame of Ruby code. Returns false if it does not point to any. */
UNWIND_INLINE bool ruby_read_code(struct ruby_state *state)
{
	const struct ruby_layout *layout = &state->layout;

	if (!ruby_read(state, state->frame.iseq, state->head, 24) ||
	    (state->head[0] & RUBY_SUBTYPE_MASK) != RUBY_ISEQ ||
	    !ruby_read(state, ruby_field(state, layout->iseq_body), state->head, RUBY_BODY_BYTES))
		return false;
	state->wanted[RUBY_NAME] = ruby_field(state, layout->body_label);
	state->wanted[RUBY_FILE] = ruby_field(state, layout->body_label - 16);
	state->record.first_line =
		ruby_field(state, layout->body_label + 8) >> (layout->first_line_shift & 1);

	/* If the path is not the real one, this is an array of both. */
	__u64 paths = ruby_elements(state, state->wanted[RUBY_FILE]);

	if (paths)
		state->wanted[RUBY_FILE] = ruby_word(state, paths);
	UNWIND_BARRIER();
	ruby_find_line(state);
	return true;
}

/* An operator's id is its number in the table of symbols. Other ids have four bits below that. */
#define RUBY_MAX_OPERATOR_ID 1024
#define RUBY_CHUNK_SYMBOLS 512

/* Returns the string that names the method. The table has chunks, of strings and symbols. */
UNWIND_INLINE __u64 ruby_method_name(const struct ruby_state *state)
{
	__u64 id = ruby_word(state, state->method.definition + state->layout.method_id);
	__u64 number = id > RUBY_MAX_OPERATOR_ID ? id >> 4 : id;
	__u64 chunks = ruby_elements(state, ruby_word(state, state->symbols + 16));
	__u64 chunk = ruby_word(state, chunks + number / RUBY_CHUNK_SYMBOLS * 8);

	return ruby_word(state, ruby_word(state, chunk + 32) + number % RUBY_CHUNK_SYMBOLS * 16);
}

/*
 * Before 3.3, the name of a class and the object of a singleton class are hidden instance
 * variables. They are the first, unless the class got others while it had no name.
 */
UNWIND_INLINE __u64 ruby_first_variable(struct ruby_state *state, __u64 class)
{
	__u64 offset = state->layout.class_variables, *entry = state->head;

	/* 3.2 has only the values here, so we trust it only for classes that C defines. */
	if (state->layout.version == 32)
		return state->is_c_function ? ruby_word(state, ruby_word(state, class + offset)) :
					      0;

	/* 3.1 has a hash table. The entry must not be deleted, nor its key the id of an @name. */
	__u64 table = ruby_word(state, ruby_word(state, class + 24) + offset);

	if (!ruby_read(state, ruby_word(state, table + 48), entry, 24) || entry[0] == ~0ULL ||
	    entry[1] & 0xe)
		return 0;
	return entry[2];
}

/* Returns the name of a class or module, or else the object that a singleton class is for. */
UNWIND_NOINLINE __u64 ruby_identify_class(struct ruby_state *state, __u64 class)
{
	if (!state)
		return 0;

	const struct ruby_layout *layout = &state->layout;
	__u64 flags = ruby_word(state, class), type = flags & RUBY_TYPE_MASK;

	state->record.is_singleton =
		type == RUBY_CLASS && flags >> (layout->singleton_bit & 63) & 1;
	if (type != RUBY_CLASS && type != RUBY_MODULE)
		return 0;
	UNWIND_BARRIER();
	if (layout->class_variables)
		return ruby_first_variable(state, class);
	return ruby_word(state, class + (state->record.is_singleton ? layout->class_attached :
								      layout->class_name));
}

/* Finds the method whose own scope has just been read. Top-level code and class bodies have none.
 */
UNWIND_INLINE void ruby_read_method(struct ruby_state *state)
{
	struct ruby_method_entry *method = &state->method;

	state->wanted[RUBY_OWNER] = state->record.is_singleton = 0;
	if (!ruby_read(state, state->scope.method, method, sizeof(*method)))
		return;
	if ((method->flags & RUBY_SUBTYPE_MASK) == RUBY_SPECIAL_VARIABLES &&
	    !ruby_read(state, method->defined_class, method, sizeof(*method)))
		return;
	if ((method->flags & RUBY_SUBTYPE_MASK) != RUBY_METHOD_ENTRY)
		return;
	if (state->is_c_function)
		state->wanted[RUBY_NAME] = ruby_method_name(state);
	UNWIND_BARRIER();
	state->wanted[RUBY_OWNER] = ruby_identify_class(state, method->owner);
	if (state->record.is_singleton) {
		state->wanted[RUBY_OWNER] = ruby_identify_class(state, state->wanted[RUBY_OWNER]);
		state->record.is_singleton = true;
	}
}
