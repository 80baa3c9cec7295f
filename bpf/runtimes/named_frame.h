/*
 * For an interpreter that keeps a frame's names as strings that end with a NUL. This copies and
 * hashes them a piece at a time, and then adds the frame. Addresses are reused, so every walk reads
 * the names again.
 */
#pragma once

#include "bpf/runtimes/step.h"

#define NAMED_TEXT_BYTES 512 /* a longer text is cut */
#define NAMED_PIECE_WORDS 8
#define NAMED_PAGE_BYTES 4096

enum named_text {
	NAMED_SCOPE, /* the class or package */
	NAMED_FUNCTION,
	NAMED_FILE,
	NAMED_TEXTS,
};

#define NAMED_WORDS (NAMED_TEXTS * NAMED_TEXT_BYTES / 8)

struct record_named {
	struct record_interpreted head;
	__u32 line, start_line;
	__u8 kind; /* the runtime's own, for code that is in no function */
	__u8 lost; /* a bit for each text that could not be read */
	/* Each text starts at the word where the one before it ends. A cut one has no NUL. */
	__u16 ends[NAMED_TEXTS];
	__u64 words[NAMED_WORDS];
};

struct named_frame {
	/* The runtime sets these, and the record's lines and kind. */
	__u64 texts[NAMED_TEXTS]; /* their addresses, or 0 */
	bool ends_group;

	bool is_pending; /* named_frame_step() has more to do */
	__u32 text, first_word, n_words;
	struct stack_id hash;
	struct record_named record;
};

/* Reads `size_bytes` as a number, or returns 0. */
UNWIND_INLINE __u64 named_read(void *env, __u64 address, __u32 size_bytes)
{
	__u64 value = 0;

	return runtime_read(env, address, &value, size_bytes) ? value : 0;
}

/* Starts a frame that has no names and no lines yet. */
UNWIND_INLINE void named_frame_begin(struct named_frame *frame, const struct runtime_walk *walk,
				     __u8 kind, bool ends_group)
{
	__builtin_memset(frame->texts, 0, sizeof(frame->texts));
	frame->ends_group = ends_group;
	frame->is_pending = true;
	frame->text = frame->first_word = frame->n_words = 0;
	frame->hash = walk->seed;
	frame->record.line = frame->record.start_line = frame->record.lost = 0;
	frame->record.kind = kind;
}

/* A short text can lie at the end of the last page that can be read. */
UNWIND_INLINE bool named_read_piece(void *env, __u64 address, __u64 *ret)
{
	__u64 left_bytes = NAMED_PAGE_BYTES - address % NAMED_PAGE_BYTES;

	if (runtime_read(env, address, ret, NAMED_PIECE_WORDS * 8))
		return true;
	for (int i = 0; i < NAMED_PIECE_WORDS; i++)
		ret[i] = ~0ULL;
	UNWIND_BARRIER_VAR(left_bytes);
	return left_bytes < NAMED_PIECE_WORDS * 8ULL && runtime_read(env, address, ret, left_bytes);
}

/* Hashes a piece up to its first NUL, and returns whether it has one. */
UNWIND_INLINE bool named_hash_piece(struct named_frame *frame, const __u64 *piece)
{
	for (int i = 0; i < NAMED_PIECE_WORDS; i++) {
		/* The lowest bit of this is the top bit of the word's first NUL. */
		__u64 nuls = (piece[i] - 0x0101010101010101ULL) & ~piece[i] & 0x8080808080808080ULL;

		stack_id_add(&frame->hash, piece[i] & (nuls ^ (nuls - 1)));
		frame->n_words++;
		if (nuls)
			return true;
	}
	return false;
}

/* Copies one piece of a text, and returns whether that was its last. */
UNWIND_INLINE bool named_copy_piece(struct named_frame *frame, __u64 *address, void *env)
{
	__u64 at = frame->n_words;

	UNWIND_BARRIER_VAR(at);
	if (!*address || at > NAMED_WORDS - NAMED_PIECE_WORDS)
		return true;
	if (!named_read_piece(env, *address, frame->record.words + at)) {
		frame->record.lost |= 1 << frame->text % 8;
		frame->n_words = frame->first_word;
		return true;
	}
	*address += NAMED_PIECE_WORDS * 8ULL;
	return named_hash_piece(frame, frame->record.words + at) ||
	       frame->n_words - frame->first_word >= NAMED_TEXT_BYTES / 8;
}

UNWIND_INLINE __u32 named_frame_step(struct named_frame *frame, struct runtime_walk *walk,
				     void *env)
{
	struct record_named *record = &frame->record;
	__u64 text = frame->text;

	UNWIND_BARRIER_VAR(text);
	if (text < NAMED_TEXTS) {
		if (named_copy_piece(frame, &frame->texts[text], env)) {
			UNWIND_BARRIER();
			record->ends[text] = frame->first_word = frame->n_words;
			stack_id_add(&frame->hash, frame->n_words);
			frame->text++;
		}
		return UNWIND_GOING;
	}

	frame->is_pending = false;
	stack_id_add(&frame->hash, (__u64)record->line << 32 | record->start_line);
	stack_id_add(&frame->hash, record->kind << 8 | record->lost);
	if (runtime_add_frame(walk, frame->hash, &record->head,
			      __builtin_offsetof(struct record_named, words) +
				      frame->n_words * 8ULL,
			      sizeof(*record), env))
		return UNWIND_TRUNCATED;
	return frame->ends_group ? runtime_end_group(walk) : UNWIND_GOING;
}
