/*
 * The walk up a CPython thread's frames, for BPF and for user space alike. The file that includes
 * it defines unwind_read() and python_announce().
 *
 * A code object's address says nothing, since another can take its place. So a frame is a hash of
 * its code's name, file and table of lines, and of the instruction, all read afresh in each walk.
 */
#pragma once

#include "bpf/shared/shared.h"

#define PYTHON_NAME_BYTES 256
#define PYTHON_FILE_BYTES 512
#define PYTHON_LINES_BYTES 8192
#define PYTHON_HASH_BYTES 64 /* in each step */

/* The start of a frame, code or string is read in one piece, which holds the fields in use. */
#define PYTHON_HEAD_WORDS 32

/* A step is one thread passed over, one frame, or one piece of hashing. */
#define PYTHON_MAX_STEPS 8192

/* A thread's id is the address of libc's record of it, at most this far below its TLS. */
#define PYTHON_PTHREAD_BYTES 4096

/*
 * Offsets in one version's structures. Those that it lacks are 0. Of those in use, the last in a
 * frame is its entry or else its instruction; in a code, its lines; and in a string, its state.
 */
struct python_layout {
	__u16 minor;
	__u16 runtime_interpreters, interpreter_next, interpreter_threads;
	__u16 thread_next, thread_id, thread_frame, cframe_frame;
	__u16 frame_previous, frame_code, frame_instruction;
	__u16 frame_entry, entry_value; /* a byte, and its value in the outermost frame of a run */
	__u16 code_name, code_file, code_first_line, code_lines, code_instructions;
	__u16 object_type, bytes_size, bytes_data;
	__u16 text_length, text_state, text_ascii_data, text_wide_data;
	__u16 state_width_shift, state_compact, state_ascii;
};

/* The `facts` of an interpreter. */
struct __attribute__((may_alias)) python_facts {
	__u64 runtime, code_type; /* _PyRuntime and PyCode_Type, by their distance from the loop */
	struct python_layout layout;
};

_Static_assert(sizeof(struct python_facts) <= sizeof(((struct interpreter *)0)->facts), "too many");

enum python_part {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINES,
	PYTHON_PARTS,
};

/* What a code object held. A part that could not be read is empty, and a long one is cut. */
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

struct python_walk {
	/* The caller fills these two, then calls python_begin(). */
	struct stack_id seed;
	__u64 thread_pointer; /* 0 stands for the process's only thread */

	/* The step's own, kept where the verifier does not track them. */
	__u32 phase;
	__u32 n_bytes, hashed_bytes; /* of `record.code` */
	__u8 entry;
	__u64 interpreter, thread, frame, code;
	struct stack_id hash;
	__u64 head[PYTHON_HEAD_WORDS]; /* of the object that was fetched last */
	__u64 name, file, lines;       /* the objects that `code` refers to */
	struct record_python record;
};

#ifdef UNWIND_IMPLEMENTATION

/* Gives the name of a frame to whoever lacks it. `size_bytes` of the record are in use. */
static void python_announce(void *env, struct record_python *record, __u64 size_bytes);

#define PYTHON_OFFSET(type, member) __builtin_offsetof(struct type, member)

UNWIND_INLINE const struct python_facts *python_facts_of(const struct interpreter_site *site)
{
	return (const void *)site->interpreter.facts;
}

/* 0 if it cannot be read. */
UNWIND_INLINE __u64 python_read(void *env, __u64 address, __u32 size_bytes)
{
	__u64 value = 0;

	unwind_read(env, address, &value, size_bytes);
	return value;
}

/* Reads an object as far as the word in which its field at `last` lies. */
UNWIND_INLINE bool python_fetch(struct python_walk *walk, __u64 object, __u64 last, void *env)
{
	UNWIND_PIN(last);
	return unwind_read(env, object, walk->head, (last / 8 % PYTHON_HEAD_WORDS + 1) * 8);
}

/* One of less than a word is in the low bits. */
UNWIND_INLINE __u64 python_field(const struct python_walk *walk, __u16 offset)
{
	return walk->head[offset / 8 % PYTHON_HEAD_WORDS] >> offset % 8 * 8;
}

UNWIND_INLINE void python_begin(struct python_walk *walk, const struct interpreter_site *site,
				struct interpreted_stack *stack, void *env)
{
	const struct python_facts *facts = python_facts_of(site);

	stack->status = UNWIND_GOING;
	stack->n_words = stack->n_runs = 0;
	walk->phase = PYTHON_FINDING_THREAD;
	walk->thread = walk->code = 0;
	walk->interpreter = python_read(
		env, site->loop_address + facts->runtime + facts->layout.runtime_interpreters, 8);
}

/*
 * Goes through each interpreter's list of threads, which needs nothing of libc's layout. A state
 * with no frame is passed over: it is idle, or is a new thread's that still bears its parent's id.
 */
UNWIND_INLINE __u32 python_find_thread(struct python_walk *walk, const struct python_layout *layout,
				       void *env)
{
	if (!walk->thread) {
		if (!walk->interpreter)
			return UNWIND_COMPLETE;
		walk->thread = python_read(env, walk->interpreter + layout->interpreter_threads, 8);
		walk->interpreter =
			python_read(env, walk->interpreter + layout->interpreter_next, 8);
		return UNWIND_GOING;
	}

	__u64 id = python_read(env, walk->thread + layout->thread_id, 8);

	if (!walk->thread_pointer || walk->thread_pointer - id < PYTHON_PTHREAD_BYTES) {
		walk->frame = python_read(env, walk->thread + layout->thread_frame, 8);
		if (layout->minor == 11 || layout->minor == 12)
			walk->frame = python_read(env, walk->frame + layout->cframe_frame, 8);
		if (walk->frame)
			walk->phase = PYTHON_READING_FRAME;
	}
	walk->thread = python_read(env, walk->thread + layout->thread_next, 8);
	return UNWIND_GOING;
}

UNWIND_INLINE void python_append(struct python_walk *walk, enum python_part part, __u64 address,
				 __u64 size_bytes, __u64 limit_bytes, void *env)
{
	struct python_code *code = &walk->record.code;
	__u64 at = walk->n_bytes;

	code->size_bytes[part] = 0;
	if (size_bytes > limit_bytes)
		size_bytes = limit_bytes;
	UNWIND_PIN(at);
	if (at > PYTHON_NAME_BYTES + PYTHON_FILE_BYTES ||
	    !unwind_read(env, address, code->bytes + at, size_bytes))
		return;
	code->size_bytes[part] = size_bytes;
	walk->n_bytes += size_bytes;
}

UNWIND_INLINE void python_append_text(struct python_walk *walk, const struct python_layout *layout,
				      enum python_part part, __u64 text, __u64 limit_bytes,
				      void *env)
{
	bool found = python_fetch(walk, text, layout->text_state, env);
	__u64 length = python_field(walk, layout->text_length);
	__u64 state = found ? python_field(walk, layout->text_state) : 0;
	__u64 width_bytes = state >> (layout->state_width_shift & 7) & 7;

	walk->record.code.width_bytes[part] = width_bytes;
	text += state & layout->state_ascii ? layout->text_ascii_data : layout->text_wide_data;
	python_append(walk, part, text, state & layout->state_compact ? length * width_bytes : 0,
		      limit_bytes, env);
	UNWIND_FORGET();
}

/* The code object has just been fetched. */
UNWIND_INLINE void python_read_code(struct python_walk *walk, const struct python_layout *layout,
				    void *env)
{
	struct python_code *code = &walk->record.code;
	__u64 end;

	walk->n_bytes = walk->hashed_bytes = 0;
	walk->hash = walk->seed;
	code->minor = layout->minor;
	code->first_line = python_field(walk, layout->code_first_line);
	walk->name = python_field(walk, layout->code_name);
	walk->file = python_field(walk, layout->code_file);
	walk->lines = python_field(walk, layout->code_lines);
	UNWIND_FORGET();
	python_append_text(walk, layout, PYTHON_NAME, walk->name, PYTHON_NAME_BYTES, env);
	python_append_text(walk, layout, PYTHON_FILE, walk->file, PYTHON_FILE_BYTES, env);
	python_append(walk, PYTHON_LINES, walk->lines + layout->bytes_data,
		      python_read(env, walk->lines + layout->bytes_size, 8), PYTHON_LINES_BYTES,
		      env);

	UNWIND_FORGET();
	end = walk->n_bytes;
	UNWIND_PIN(end);
	if (end <= sizeof(code->bytes) - PYTHON_HASH_BYTES)
		__builtin_memset(code->bytes + end, 0, PYTHON_HASH_BYTES);
	walk->n_bytes += PYTHON_OFFSET(python_code, bytes);
}

UNWIND_INLINE __u32 python_read_frame(struct python_walk *walk, const struct interpreter_site *site,
				      struct interpreted_stack *stack, void *env)
{
	const struct python_facts *facts = python_facts_of(site);
	const struct python_layout *layout = &facts->layout;
	__u64 code;

	if (!walk->frame)
		return UNWIND_COMPLETE;
	if (!python_fetch(walk, walk->frame, layout->frame_entry ?: layout->frame_instruction, env))
		return UNWIND_BROKEN;
	walk->frame = python_field(walk, layout->frame_previous);

	/* Before 3.11 each frame is a run. From 3.12 a run's entry is a frame that has no code. */
	walk->entry = layout->minor < 11 ||
		      (__u8)python_field(walk, layout->frame_entry) == layout->entry_value;
	if (walk->entry && layout->minor >= 12)
		return interpreted_add(stack, RUN_END);

	UNWIND_FORGET();
	code = python_field(walk, layout->frame_code);
	walk->record.instruction = python_field(walk, layout->frame_instruction);
	if (layout->minor < 11)
		walk->record.instruction = (__s32)walk->record.instruction;
	else
		walk->record.instruction =
			(__u64)walk->record.instruction - code - layout->code_instructions;

	/* In a recursion the record still holds this code, which its frames keep alive. */
	if (!code || code != walk->code) {
		if (!python_fetch(walk, code, layout->code_lines, env) ||
		    python_field(walk, layout->object_type) !=
			    site->loop_address + facts->code_type)
			return UNWIND_BROKEN;
		/* 3.13 returns from __init__ through a hidden frame, named as its file is. */
		if (layout->minor >= 13 &&
		    python_field(walk, layout->code_name) == python_field(walk, layout->code_file))
			return UNWIND_GOING;
		walk->code = code;
		UNWIND_FORGET();
		python_read_code(walk, layout, env);
	}
	walk->phase = PYTHON_HASHING_CODE;
	return UNWIND_GOING;
}

UNWIND_INLINE __u32 python_hash_code(struct python_walk *walk, struct interpreted_stack *stack,
				     void *env)
{
	struct record_python *record = &walk->record;
	struct stack_id hash = walk->hash;
	__u64 at = walk->hashed_bytes;

	UNWIND_PIN(at);
	if (at < walk->n_bytes && at <= sizeof(record->code) - PYTHON_HASH_BYTES) {
		const __u64 __attribute__((may_alias)) *words =
			(void *)((__u8 *)&record->code + at);

		for (int i = 0; i < PYTHON_HASH_BYTES / 8; i++)
			stack_id_add(&hash, words[i]);
		walk->hash = hash;
		walk->hashed_bytes += PYTHON_HASH_BYTES;
		return UNWIND_GOING;
	}

	stack_id_add(&hash, record->instruction);
	record->head.kind = INTERPRETER_PYTHON;
	record->head.frame = FRAME_INTERPRETED | (hash.half[0] ^ hash.half[1]) >> 3;
	python_announce(env, record, PYTHON_OFFSET(record_python, code) + walk->n_bytes);
	walk->phase = PYTHON_READING_FRAME;
	return interpreted_add(stack, record->head.frame) ?:
		       walk->entry			  ? interpreted_add(stack, RUN_END) :
							    UNWIND_GOING;
}

/* Sets the stack's `status` when the walk has ended. */
UNWIND_INLINE void python_step(struct python_walk *walk, const struct interpreter_site *site,
			       struct interpreted_stack *stack, void *env)
{
	if (walk->phase == PYTHON_FINDING_THREAD)
		stack->status = python_find_thread(walk, &python_facts_of(site)->layout, env);
	else if (walk->phase == PYTHON_READING_FRAME)
		stack->status = python_read_frame(walk, site, stack, env);
	else
		stack->status = python_hash_code(walk, stack, env);
}

#endif
