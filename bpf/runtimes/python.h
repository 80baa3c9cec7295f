/*
 * Walks a CPython thread's frames, as step.h describes.
 *
 * The address of a code object does not identify it, because another can be allocated there. So a
 * frame is a hash of its code's name, file and line table, and of the current instruction. Each
 * walk reads all of those again.
 */
#pragma once

#include "bpf/runtimes/step.h"

#define PYTHON_NAME_BYTES 256
#define PYTHON_FILE_BYTES 512
#define PYTHON_LINES_BYTES 8192
#define PYTHON_HASH_BYTES 64 /* how much one step hashes */

/* One read fetches the start of a frame, code object or string, with all the fields we need. */
#define PYTHON_HEAD_WORDS 32

/* A thread's id is the address of its struct pthread, at most this far below its TLS. */
#define PYTHON_PTHREAD_BYTES 4096

/* From 3.14 a frame's references have flags in these bits. */
#define PYTHON_TAG_BITS 3ULL

/*
 * The offsets of fields in one version's structures, or 0 where it has no such field. Reads rely
 * on which offset is the highest: in a frame `frame_entry`, or else `frame_instruction`; in a code
 * object `code_copies`, or else `code_lines`; and in a string `text_state`.
 */
struct python_layout {
	__u16 minor;
	__u16 runtime_interpreters, interpreter_next, interpreter_threads;
	__u16 thread_next, thread_id, thread_frame, cframe_frame;
	__u16 frame_previous, frame_code, frame_instruction;
	/* A byte, and its least value in the outermost frame of a group. */
	__u16 frame_entry, entry_value;
	__u16 thread_base_frame; /* from 3.15, a mark that ends each thread's frames */
	/* With free threading, from 3.14, each thread has its own copy of the bytecode. */
	__u16 frame_copy, code_copies, copies_entries;
	__u16 code_name, code_file, code_first_line, code_lines, code_instructions;
	__u16 object_type, bytes_size, bytes_data;
	__u16 text_length, text_state, text_ascii_data, text_wide_data;
	__u16 state_width_shift, state_compact, state_ascii;
};

/* What Python keeps in the `data` of a struct interpreter. */
struct __attribute__((may_alias)) python_file_data {
	__u64 runtime, code_type; /* _PyRuntime and PyCode_Type, relative to the eval loop */
	struct python_layout layout;
};

_Static_assert(sizeof(struct python_file_data) <= sizeof(((struct interpreter *)0)->data),
	       "too large");

enum python_part {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINES,
	PYTHON_PARTS,
};

/* A copy of a code object. A part that could not be read is empty, and a long one is cut. */
struct python_code {
	__s32 first_line;
	__u16 minor;
	__u16 size_bytes[PYTHON_PARTS];
	__u8 width_bytes[4]; /* of each part's characters */
	/* The parts one after another, and then zeros to the end of a hashing step. */
	__u8 bytes[PYTHON_NAME_BYTES + PYTHON_FILE_BYTES + PYTHON_LINES_BYTES + PYTHON_HASH_BYTES];
};

struct record_python {
	struct record_interpreted head;
	__s64 instruction; /* in bytes, but in 3.10 in units of two; negative before the first */
	struct python_code code;
};

enum python_phase {
	PYTHON_FINDING_THREAD,
	PYTHON_READING_FRAME,
	PYTHON_HASHING_CODE,
};

/* Working values are kept here and not in locals, which the verifier would track. */
struct python_state {
	__u32 phase;
	__u32 n_bytes, hashed_bytes; /* of `record.code` */
	__u8 entry;
	__u32 copy; /* which copy of the bytecode the frame runs */
	__u64 interpreter, thread, frame, base_frame, code;
	struct stack_id hash;
	__u64 head[PYTHON_HEAD_WORDS];	 /* of the object that was fetched last */
	__u64 name, file, lines, copies; /* the objects that `code` refers to */
	struct record_python record;
};

#define PYTHON_OFFSET(type, member) __builtin_offsetof(struct type, member)

UNWIND_INLINE const struct python_file_data *python_file_data(const struct runtime_walk *walk)
{
	return (const void *)walk->interpreter.data;
}

/* Returns 0 if the address cannot be read. */
UNWIND_INLINE __u64 python_read(void *env, __u64 address, __u32 size_bytes)
{
	__u64 value = 0;

	runtime_read(env, address, &value, size_bytes);
	return value;
}

/* Reads an object into `head`, up to and including the word at offset `last`. */
UNWIND_INLINE bool python_fetch(struct python_state *state, __u64 object, __u64 last, void *env)
{
	UNWIND_BARRIER_VAR(last);
	return runtime_read(env, object, state->head, (last / 8 % PYTHON_HEAD_WORDS + 1) * 8);
}

/* Returns a field of the fetched object. One that is smaller than a word is in the low bits. */
UNWIND_INLINE __u64 python_field(const struct python_state *state, __u16 offset)
{
	return state->head[offset / 8 % PYTHON_HEAD_WORDS] >> offset % 8 * 8;
}

UNWIND_INLINE void python_begin(void *scratch, struct runtime_walk *walk, void *env)
{
	const struct python_file_data *data = python_file_data(walk);
	struct python_state *state = scratch;

	state->phase = PYTHON_FINDING_THREAD;
	state->thread = state->base_frame = state->code = 0;
	/* These are hashed, and only the name and the file will set theirs. */
	__builtin_memset(state->record.code.width_bytes, 0, sizeof(state->record.code.width_bytes));
	state->interpreter = python_read(
		env, walk->eval_address + data->runtime + data->layout.runtime_interpreters, 8);
}

/*
 * Searches each subinterpreter's list of thread states, so that we need not know libc's TLS layout.
 * It skips a state with no frame, which is idle, or is new and still has its parent thread's id.
 */
UNWIND_INLINE __u32 python_find_thread(struct python_state *state, const struct runtime_walk *walk,
				       void *env)
{
	const struct python_layout *layout = &python_file_data(walk)->layout;

	if (!state->thread) {
		if (!state->interpreter)
			return UNWIND_COMPLETE;
		state->thread =
			python_read(env, state->interpreter + layout->interpreter_threads, 8);
		state->interpreter =
			python_read(env, state->interpreter + layout->interpreter_next, 8);
		return UNWIND_GOING;
	}

	__u64 id = python_read(env, state->thread + layout->thread_id, 8);

	if (!walk->thread_pointer || walk->thread_pointer - id < PYTHON_PTHREAD_BYTES) {
		state->frame = python_read(env, state->thread + layout->thread_frame, 8);
		if (layout->minor == 11 || layout->minor == 12)
			state->frame = python_read(env, state->frame + layout->cframe_frame, 8);
		if (layout->thread_base_frame)
			state->base_frame =
				python_read(env, state->thread + layout->thread_base_frame, 8);
		if (state->frame && state->frame != state->base_frame)
			state->phase = PYTHON_READING_FRAME;
	}
	state->thread = python_read(env, state->thread + layout->thread_next, 8);
	return UNWIND_GOING;
}

UNWIND_INLINE void python_append(struct python_state *state, enum python_part part, __u64 address,
				 __u64 size_bytes, __u64 limit_bytes, void *env)
{
	struct python_code *code = &state->record.code;
	__u64 at = state->n_bytes;

	code->size_bytes[part] = 0;
	if (size_bytes > limit_bytes)
		size_bytes = limit_bytes;
	UNWIND_BARRIER_VAR(at);
	if (at > PYTHON_NAME_BYTES + PYTHON_FILE_BYTES ||
	    !runtime_read(env, address, code->bytes + at, size_bytes))
		return;
	code->size_bytes[part] = size_bytes;
	state->n_bytes += size_bytes;
}

UNWIND_INLINE void python_append_text(struct python_state *state,
				      const struct python_layout *layout, enum python_part part,
				      __u64 text, __u64 limit_bytes, void *env)
{
	bool found = python_fetch(state, text, layout->text_state, env);
	__u64 length = python_field(state, layout->text_length);
	__u64 flags = found ? python_field(state, layout->text_state) : 0;
	__u64 width_bytes = flags >> (layout->state_width_shift & 15) & 7;

	state->record.code.width_bytes[part] = width_bytes;
	text += flags & layout->state_ascii ? layout->text_ascii_data : layout->text_wide_data;
	python_append(state, part, text, flags & layout->state_compact ? length * width_bytes : 0,
		      limit_bytes, env);
	UNWIND_BARRIER();
}

/* Copies the code object that has just been fetched into the record. */
UNWIND_INLINE void python_read_code(struct python_state *state, const struct python_layout *layout,
				    void *env)
{
	struct python_code *code = &state->record.code;
	__u64 end;

	state->n_bytes = state->hashed_bytes = 0;
	code->minor = layout->minor;
	code->first_line = python_field(state, layout->code_first_line);
	state->name = python_field(state, layout->code_name);
	state->file = python_field(state, layout->code_file);
	state->lines = python_field(state, layout->code_lines);
	state->copies = python_field(state, layout->code_copies);
	UNWIND_BARRIER();
	python_append_text(state, layout, PYTHON_NAME, state->name, PYTHON_NAME_BYTES, env);
	python_append_text(state, layout, PYTHON_FILE, state->file, PYTHON_FILE_BYTES, env);
	python_append(state, PYTHON_LINES, state->lines + layout->bytes_data,
		      python_read(env, state->lines + layout->bytes_size, 8), PYTHON_LINES_BYTES,
		      env);

	UNWIND_BARRIER();
	end = state->n_bytes;
	UNWIND_BARRIER_VAR(end);
	if (end <= sizeof(code->bytes) - PYTHON_HASH_BYTES)
		__builtin_memset(code->bytes + end, 0, PYTHON_HASH_BYTES);
	state->n_bytes += PYTHON_OFFSET(python_code, bytes);
}

/* Turns the frame's instruction pointer into an offset in its bytecode. */
UNWIND_INLINE void python_place_instruction(struct python_state *state,
					    const struct python_layout *layout, void *env)
{
	__u64 first = state->code + layout->code_instructions;

	if (layout->code_copies && state->copy)
		first = python_read(env,
				    state->copies + layout->copies_entries + 8ULL * state->copy, 8);
	if (layout->minor < 11)
		state->record.instruction = (__s32)state->record.instruction;
	else
		state->record.instruction = (__u64)state->record.instruction - first;
}

/* Goes on with the frame that has just been fetched. */
UNWIND_INLINE __u32 python_find_code(struct python_state *state, struct runtime_walk *walk,
				     void *env)
{
	const struct python_file_data *data = python_file_data(walk);
	const struct python_layout *layout = &data->layout;
	__u64 code = python_field(state, layout->frame_code) & ~PYTHON_TAG_BITS;

	state->record.instruction = python_field(state, layout->frame_instruction);
	state->copy = python_field(state, layout->frame_copy);

	/* In a recursion the record still holds this code, which its frames keep alive. */
	if (!code || code != state->code) {
		if (!python_fetch(state, code, layout->code_copies ?: layout->code_lines, env) ||
		    python_field(state, layout->object_type) !=
			    walk->eval_address + data->code_type)
			return UNWIND_BROKEN;
		/* From 3.13 __init__ returns through a hidden frame, whose name is its file. */
		if (layout->minor >= 13 && python_field(state, layout->code_name) ==
						   python_field(state, layout->code_file))
			return UNWIND_GOING;
		state->code = code;
		state->hash = walk->seed;
		UNWIND_BARRIER();
		python_read_code(state, layout, env);
	}
	UNWIND_BARRIER();
	python_place_instruction(state, layout, env);
	state->phase = PYTHON_HASHING_CODE;
	return UNWIND_GOING;
}

UNWIND_INLINE __u32 python_read_frame(struct python_state *state, struct runtime_walk *walk,
				      void *env)
{
	const struct python_layout *layout = &python_file_data(walk)->layout;
	__u64 frame = state->frame;

	if (!frame || frame == state->base_frame)
		return UNWIND_COMPLETE;
	if (!python_fetch(state, frame, layout->frame_entry ?: layout->frame_instruction, env))
		return UNWIND_BROKEN;
	state->frame = python_field(state, layout->frame_previous);

	/*
	 * Before 3.11 each frame is a group. From 3.12 an entry frame with no code ends each, and
	 * is a local variable of the eval loop. The tail-calling interpreter has only that to go
	 * by: its loop is so short that the compiler inlines it in its callers.
	 */
	state->entry = layout->minor < 11 ||
		       (__u8)python_field(state, layout->frame_entry) >= layout->entry_value;
	if (state->entry && layout->minor >= 12)
		return runtime_end_group_at(walk, frame);
	UNWIND_BARRIER();
	return python_find_code(state, walk, env);
}

UNWIND_INLINE __u32 python_hash_code(struct python_state *state, struct runtime_walk *walk,
				     void *env)
{
	struct record_python *record = &state->record;
	struct stack_id hash = state->hash;
	__u64 at = state->hashed_bytes;

	UNWIND_BARRIER_VAR(at);
	if (at < state->n_bytes && at <= sizeof(record->code) - PYTHON_HASH_BYTES) {
		const __u64 __attribute__((may_alias)) *words =
			(void *)((__u8 *)&record->code + at);

		for (int i = 0; i < PYTHON_HASH_BYTES / 8; i++)
			stack_id_add(&hash, words[i]);
		state->hash = hash;
		state->hashed_bytes += PYTHON_HASH_BYTES;
		return UNWIND_GOING;
	}

	stack_id_add(&hash, record->instruction);
	state->phase = PYTHON_READING_FRAME;

	__u64 size_bytes = PYTHON_OFFSET(record_python, code) + state->n_bytes;

	if (runtime_add_frame(walk, hash, &record->head, size_bytes, sizeof(*record), env))
		return UNWIND_TRUNCATED;
	return state->entry ? runtime_end_group(walk) : UNWIND_GOING;
}

/* One step passes over a thread, reads a frame, or hashes a piece of a code object. */
UNWIND_INLINE __u32 python_step(void *scratch, struct runtime_walk *walk, void *env)
{
	struct python_state *state = scratch;

	if (state->phase == PYTHON_FINDING_THREAD)
		return python_find_thread(state, walk, env);
	if (state->phase == PYTHON_READING_FRAME)
		return python_read_frame(state, walk, env);
	return python_hash_code(state, walk, env);
}
