/* arm64's instructions, from chapter C4 of Arm's reference manual. A part of unwind_scan.h. */
#pragma once

UNWIND_INLINE __u32 arm64_bits(__u32 word, __u32 low, __u32 count)
{
	return word >> low & ((1U << count) - 1);
}

UNWIND_INLINE __s32 arm64_signed_bits(__u32 word, __u32 low, __u32 count)
{
	return (__s32)(word << (32 - low - count)) >> (32 - count);
}

UNWIND_INLINE bool arm64_is_call(__u32 word)
{
	return word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000; /* bl, blr */
}

UNWIND_INLINE __u32 arm64_branch(struct unwind_walk *walk, __u32 word)
{
	struct unwind_scan *scan = &walk->scan;
	__u64 here = scan->pc - 4;

	if (word >> 26 == 0x05) /* b */
		return scan_jump(scan, here + 4LL * arm64_signed_bits(word, 0, 26), false);
	if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz */
		return scan_jump(scan, here + 4LL * arm64_signed_bits(word, 5, 19), true);
	if ((word & 0x7e000000) == 0x36000000) /* tbz */
		return scan_jump(scan, here + 4LL * arm64_signed_bits(word, 5, 14), true);
	if (word == 0xd65f03c0 || (word | 0x400) == 0xd65f0fff) /* ret, retaa, retab */
		return SCAN_RETURNS;
	/* If the call never returns, the next function cannot restore the link register. */
	if (arm64_is_call(word))
		scan_overwrite(walk, UNWIND_LR);
	else if (word >> 16 != 0xd503 && word != 0xd4000001) /* hints, barriers, svc */
		return SCAN_GIVES_UP;
	return SCAN_GOING;
}

/* A load or store whose base is the stack pointer. */
UNWIND_INLINE __u32 arm64_use_stack(struct unwind_walk *walk, __u32 word, bool is_pair)
{
	enum {
		POST_INDEX = 1,
		PRE_INDEX = 3
	} mode = 0;
	__u32 first = arm64_bits(word, 0, 5), second = is_pair ? arm64_bits(word, 10, 5) : 0;
	bool is_vector = arm64_bits(word, 26, 1), is_whole = word >> 30 == (is_pair ? 2 : 3);
	__s32 offset = 8 * arm64_bits(word, 10, 12), at;

	if (is_pair) {
		mode = arm64_bits(word, 23, 2);
		offset = arm64_signed_bits(word, 15, 7) * (4 << (word >> (is_vector ? 30 : 31)));
	} else if ((word & 0x3b200000) == 0x38000000) {
		mode = arm64_bits(word, 10, 2);
		offset = arm64_signed_bits(word, 12, 9);
	} else if ((word & 0x3b000000) != 0x39000000) {
		return SCAN_GIVES_UP;
	}

	at = (__u32)walk->scan.sp + (mode == POST_INDEX ? 0 : offset);
	if (!is_vector && !is_whole) {
		scan_overwrite(walk, first);
		scan_overwrite(walk, second);
	} else if (!is_vector && arm64_bits(word, 22, 1)) {
		scan_load(walk, first, at);
		scan_load(walk, second, at + 8U);
	} else if (!is_vector) {
		scan_store(walk, first, at);
		scan_store(walk, second, at + 8U);
	}
	if (mode == POST_INDEX || mode == PRE_INDEX)
		scan_move_sp(&walk->scan, offset);
	return SCAN_GOING;
}

UNWIND_INLINE __u32 arm64_transfer(struct unwind_walk *walk, __u32 word)
{
	bool is_pair = (word & 0x3a000000) == 0x28000000;
	__u32 base = (word & 0x3b000000) == 0x18000000 ? 0 : arm64_bits(word, 5, 5); /* a literal */

	if (base == UNWIND_SP)
		return arm64_use_stack(walk, word, is_pair);
	/* Code that reads through a frame pointer has set it up, so the scan has nothing to add. */
	if (base == UNWIND_FP && walk->scan.has_record)
		return SCAN_GIVES_UP;
	scan_overwrite(walk, arm64_bits(word, 0, 5));
	scan_overwrite(walk, is_pair ? arm64_bits(word, 10, 5) : 0);
	return SCAN_GOING;
}

UNWIND_INLINE __u32 arm64_compute(struct unwind_walk *walk, __u32 word)
{
	__u32 to = arm64_bits(word, 0, 5);

	if ((word & 0xbf8003ff) == 0x910003ff) { /* add or sub sp, sp, #amount */
		__s32 amount = arm64_bits(word, 10, 12) << 12 * arm64_bits(word, 22, 1);

		scan_move_sp(&walk->scan, arm64_bits(word, 30, 1) ? -amount : amount);
		return SCAN_GOING;
	}
	/* Register 31 is the stack pointer in the other sums, and in logic that sets no flags. */
	if (to == UNWIND_SP &&
	    ((word & 0x3f000000) == 0x11000000 || (word & 0x3fe00000) == 0x0b200000 ||
	     ((word & 0x1f800000) == 0x12000000 && arm64_bits(word, 29, 2) != 3)))
		return SCAN_GIVES_UP;
	scan_overwrite(walk, to);
	return SCAN_GOING;
}

UNWIND_INLINE __u32 scan_instruction(struct unwind_walk *walk, void *env)
{
	__u32 word;

	if (!unwind_read(env, walk->scan.pc, &word, sizeof(word)))
		return SCAN_GIVES_UP;
	walk->scan.pc += sizeof(word);
	if ((word & 0x1c000000) == 0x14000000)
		return arm64_branch(walk, word);
	if ((word & 0x0a000000) == 0x08000000)
		return arm64_transfer(walk, word);
	/* The rest of the first groups is undefined, or is SVE, which can move the stack. */
	return word & 0x18000000 ? arm64_compute(walk, word) : SCAN_GIVES_UP;
}

UNWIND_INLINE bool scan_finish(struct unwind_walk *walk, void *env)
{
	struct unwind_rule *rule = &walk->rule;
	__u64 address;
	__u32 before;

	rule->cfa_offset = walk->scan.sp;
	if (rule->place[UNWIND_SLOT_RA] == UNWIND_SAME) {
		rule->place[UNWIND_SLOT_RA] = UNWIND_IN_REGISTER;
		rule->base[UNWIND_SLOT_RA] = UNWIND_LR;
		rule->offset[UNWIND_SLOT_RA] = 0;
		if (!unwind_register(walk, env, UNWIND_LR, &address))
			return false;
	} else if (rule->place[UNWIND_SLOT_RA] == UNWIND_LOST ||
		   !unwind_read_word(env, walk->registers[UNWIND_SP] + rule->offset[UNWIND_SLOT_RA],
				     &address)) {
		return false;
	}
	return rule->cfa_offset >= 0 &&
	       unwind_read(env, (address & UNWIND_ADDRESS_MASK) - 4, &before, sizeof(before)) &&
	       arm64_is_call(before);
}
