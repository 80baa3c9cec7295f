/*
 * Unwinds the two kinds of machine code that a PHP process makes, on x86-64, as step.h describes.
 * php.h then finds the PHP functions as usual.
 */
#pragma once

#include "bpf/runtimes/step.h"

/* A pattern's frame grows with its groups. The search for its end gives up after 8 KB. */
#define PCRE_PIECE_WORDS 32
#define PCRE_MAX_PIECES 32
#define PCRE_MATCH_BYTES 1024 /* pcre2_jit_match() is shorter */

#define OPCACHE_STUB_WORDS 6 /* with the return address */

/* No unwinding rule refers to this register, so it can hold an address for one. */
#define PHP_SPARE_REGISTER 16

/* What PHP keeps in the `data` of a struct jit_layout. What the process lacks is 0. */
struct __attribute__((may_alias)) php_jit_layout {
	__u64 opcache_start, opcache_end;
	__u64 dispatch; /* just after a jump of execute_ex() to an instruction's handler */
	__u64 pcre_match;
};

struct record_php_jit {
	struct record_interpreted head;
	bool is_pattern;
};

struct php_jit_state {
	__u64 words[PCRE_PIECE_WORDS];
	__u64 next; /* the address after the last word that has been examined */
	struct record_php_jit record;
};

enum pcre_search {
	PCRE_SEARCHING,
	PCRE_FOUND,
	PCRE_NOT_FOUND,
};

/* Looks through the next piece of the stack for a return address in pcre2_jit_match(). */
UNWIND_NOINLINE int pcre_search_piece(struct php_jit_state *state, const struct jit_walk *jit)
{
	if (!state || !jit ||
	    !runtime_read((void *)jit->env, state->next, state->words, sizeof(state->words)))
		return PCRE_NOT_FOUND;

	const struct php_jit_layout *layout = (const void *)jit->layout.data;

	for (int i = 0; i < PCRE_PIECE_WORDS; i++) {
		state->next += 8;
		if (state->words[i] - layout->pcre_match - 1 < PCRE_MATCH_BYTES)
			return PCRE_FOUND;
	}
	return PCRE_SEARCHING;
}

/* A compiled pattern has no frame pointer. It begins by pushing rbx, r15, r14, r13 and rbp. */
UNWIND_INLINE bool pcre_find_rule(struct php_jit_state *state, const struct jit_walk *jit,
				  struct unwind_walk *walk)
{
	int result = PCRE_SEARCHING;

	state->next = walk->registers[UNWIND_SP];
	for (int i = 0; i < PCRE_MAX_PIECES && result == PCRE_SEARCHING; i++)
		result = pcre_search_piece(state, jit);
	if (result != PCRE_FOUND)
		return false;
	walk->rule = (struct unwind_rule){
		.kind = UNWIND_REGISTER,
		.cfa_register = UNWIND_SP,
		.cfa_offset = state->next - walk->registers[UNWIND_SP],
		.place = { UNWIND_AT_CFA, UNWIND_AT_CFA, UNWIND_AT_CFA, UNWIND_AT_CFA },
		.offset = { -8, -48, -16, -32 },
	};
	return true;
}

UNWIND_INLINE bool is_in_opcache(const struct php_jit_layout *layout, __u64 address)
{
	return address - layout->opcache_start < layout->opcache_end - layout->opcache_start;
}

/* Whether the address follows a call from opcache's code to more of it. */
UNWIND_NOINLINE int opcache_is_after_call(const struct jit_walk *jit, __u64 address)
{
	if (!jit)
		return false;

	const struct php_jit_layout *layout = (const void *)jit->layout.data;
	__u64 before;

	return is_in_opcache(layout, address) &&
	       runtime_read((void *)jit->env, address - 8, &before, sizeof(before)) &&
	       (__u8)(before >> 24) == 0xe8 &&
	       is_in_opcache(layout, address + (__s32)(before >> 32));
}

/* Compiled functions call a few shared stubs, such as for an assignment, which have small frames.
 */
UNWIND_INLINE bool opcache_find_stub_rule(struct php_jit_state *state, const struct jit_walk *jit,
					  struct unwind_walk *walk)
{
	if (!runtime_read((void *)jit->env, walk->registers[UNWIND_SP], state->words,
			  OPCACHE_STUB_WORDS * 8))
		return false;
	walk->rule = (struct unwind_rule){
		.kind = UNWIND_REGISTER,
		.cfa_register = UNWIND_SP,
		.place = { UNWIND_AT_CFA, UNWIND_SAME, UNWIND_SAME, UNWIND_SAME },
		.offset = { -8 },
	};
	for (int i = 0; i < OPCACHE_STUB_WORDS; i++) {
		walk->rule.cfa_offset += 8;
		if (opcache_is_after_call(jit, state->words[i]))
			return true;
	}
	return false;
}

/* execute_ex() jumps to all other code, which runs in its frame, so it is that code's caller. */
UNWIND_INLINE void opcache_find_rule(struct php_jit_state *state, const struct jit_walk *jit,
				     struct unwind_walk *walk)
{
	const struct php_jit_layout *layout = (const void *)jit->layout.data;

	if (opcache_find_stub_rule(state, jit, walk))
		return;
	walk->registers[PHP_SPARE_REGISTER] = layout->dispatch;
	walk->knowledge[PHP_SPARE_REGISTER] = UNWIND_HAS_VALUE;
	walk->rule = (struct unwind_rule){
		.kind = UNWIND_REGISTER,
		.cfa_register = UNWIND_SP,
		.place = { UNWIND_IN_REGISTER, UNWIND_SAME, UNWIND_SAME, UNWIND_SAME },
		.base = { PHP_SPARE_REGISTER },
	};
}

UNWIND_NOINLINE int php_jit_unwind(struct php_jit_state *state, const struct jit_walk *jit,
				   struct unwind_walk *walk)
{
	if (!state || !jit || !walk || walk->knowledge[UNWIND_SP] != UNWIND_HAS_VALUE)
		return UNWIND_JIT_UNKNOWN;

	const struct php_jit_layout *layout = (const void *)jit->layout.data;
	struct record_php_jit *record = &state->record;
	struct stack_id hash = jit->seed;

	/* A pattern calls nothing, so it is the leaf. */
	record->is_pattern = !is_in_opcache(layout, walk->pc);
	if (!record->is_pattern && layout->dispatch)
		opcache_find_rule(state, jit, walk);
	else if (!record->is_pattern || !layout->pcre_match || !walk->interrupted ||
		 !pcre_find_rule(state, jit, walk))
		return UNWIND_JIT_UNKNOWN;

	UNWIND_BARRIER();
	stack_id_add(&hash, record->is_pattern);
	record->head.runtime_id = jit->layout.runtime_id;
	walk->word = record->head.frame = runtime_frame(hash, jit->layout.runtime_id);
	runtime_send((void *)jit->env, &record->head, sizeof(*record), sizeof(*record));
	return UNWIND_JIT_RULE;
}
