/* Turns a frame's registers into its caller's, by the frame's rule. A part of bpf/unwind/unwind.h.
 */
#pragma once

#ifdef UNWIND_ARM64
/* Pointer authentication signs a return address in the bits above these. */
#define UNWIND_ADDRESS_MASK ((1ULL << 48) - 1)
/* From the start of the kernel's struct rt_sigframe to uc.uc_mcontext.regs. */
#define UNWIND_SIGNAL_REGISTERS 312
#else
#define UNWIND_ADDRESS_MASK (~0ULL)
/* From the start of struct ucontext to uc_mcontext. */
#define UNWIND_SIGNAL_REGISTERS 40
#endif

/* Offsets in Go's struct g, which its compiler and cgo depend on too. */
#define GO_G_M 48
#define GO_G_SAVED_SP 56
#define GO_G_SAVED_PC 64
/* The offset in Go's struct m of g0, which owns the system stack. */
#define GO_M_G0 0

UNWIND_INLINE void unwind_know_all(struct unwind_walk *walk, __u8 knowledge)
{
	__builtin_memset(walk->knowledge, knowledge, sizeof(walk->knowledge));
}

UNWIND_INLINE bool unwind_read_word(void *env, __u64 address, __u64 *ret)
{
	return unwind_read(env, address, ret, sizeof(*ret));
}

UNWIND_INLINE bool unwind_register(struct unwind_walk *walk, void *env, __u32 number, __u64 *ret)
{
	number %= UNWIND_REGISTERS;
	*ret = walk->registers[number];
	if (walk->knowledge[number] == UNWIND_HAS_ADDRESS)
		return unwind_read_word(env, *ret, ret);
	return walk->knowledge[number] == UNWIND_HAS_VALUE;
}

UNWIND_INLINE void unwind_set(struct unwind_walk *walk, __u32 number, __u64 value, __u8 knowledge)
{
	walk->registers[number] = value;
	walk->knowledge[number] = knowledge;
}

/* Sets `cfa` to the frame record's address, and `word` to the return address in it. */
UNWIND_INLINE bool unwind_read_record(struct unwind_walk *walk, void *env)
{
	return unwind_register(walk, env, UNWIND_FP, &walk->cfa) &&
	       walk->cfa >= walk->registers[UNWIND_SP] && walk->cfa % 8 == 0 &&
	       unwind_read_word(env, walk->cfa + 8, &walk->word);
}

/* Steps to the caller by the frame record that unwind_read_record() has just read. */
UNWIND_INLINE __u32 unwind_by_frame_pointer(struct unwind_walk *walk)
{
	__u64 fp = walk->cfa;

	walk->pc = walk->word & UNWIND_ADDRESS_MASK;
	walk->interrupted = false;
	unwind_know_all(walk, UNWIND_HAS_NOTHING);
	unwind_set(walk, UNWIND_FP, fp, UNWIND_HAS_ADDRESS);
#ifdef UNWIND_ARM64
	/* The record may lie anywhere in its frame, so this is only a lower bound. */
	unwind_set(walk, UNWIND_SP, fp + 16, UNWIND_HAS_NOTHING);
#else
	unwind_set(walk, UNWIND_SP, fp + 16, UNWIND_HAS_VALUE);
#endif
	return UNWIND_GOING;
}

/* The interrupted code may be on another stack, so the stack pointer can move either way. */
UNWIND_INLINE __u32 unwind_signal(struct unwind_walk *walk, void *env)
{
	__u64 saved = walk->registers[UNWIND_SP] + UNWIND_SIGNAL_REGISTERS;

	if (walk->knowledge[UNWIND_SP] != UNWIND_HAS_VALUE)
		return UNWIND_BROKEN;
	walk->interrupted = true;
#ifdef UNWIND_ARM64
	unwind_know_all(walk, UNWIND_HAS_VALUE);
	if (!unwind_read(env, saved, walk->registers, sizeof(walk->registers)) ||
	    !unwind_read_word(env, saved + sizeof(walk->registers), &walk->pc))
		return UNWIND_BROKEN;
#else
	/* struct sigcontext holds r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp and rip. */
	unwind_know_all(walk, UNWIND_HAS_ADDRESS);
	for (int i = 0; i < 8; i++)
		walk->registers[8 + i] = saved + 8 * i;
	walk->registers[5] = saved + 64;
	walk->registers[4] = saved + 72;
	walk->registers[6] = saved + 80;
	walk->registers[3] = saved + 88;
	walk->registers[1] = saved + 96;
	walk->registers[0] = saved + 104;
	walk->registers[2] = saved + 112;
	walk->knowledge[UNWIND_SP] = UNWIND_HAS_VALUE;
	if (!unwind_read_word(env, saved + 120, &walk->registers[UNWIND_SP]) ||
	    !unwind_read_word(env, saved + 128, &walk->pc))
		return UNWIND_BROKEN;
#endif
	return UNWIND_GOING;
}

/* Sets `word` to the thread's current goroutine, or to 0 if it is between two. */
UNWIND_INLINE bool unwind_find_goroutine(struct unwind_walk *walk, void *env)
{
	__u64 m, its_m;

	if (!unwind_register(walk, env, UNWIND_G, &walk->word) ||
	    !unwind_read_word(env, walk->word + GO_G_M, &m) ||
	    !unwind_read_word(env, m + walk->rule.operand, &walk->word))
		return false;
	return !walk->word || (unwind_read_word(env, walk->word + GO_G_M, &its_m) && its_m == m);
}

/* Steps to the function that called morestack. The rule's RA offset is that of `g.sched.lr`. */
UNWIND_INLINE __u32 unwind_morestack(struct unwind_walk *walk, void *env)
{
	if (!unwind_read_word(env, walk->word + GO_G_SAVED_SP, &walk->registers[UNWIND_SP]) ||
	    !unwind_read_word(env, walk->word + GO_G_SAVED_PC, &walk->pc))
		return UNWIND_BROKEN;
	walk->knowledge[UNWIND_FP] = UNWIND_HAS_NOTHING;
#ifdef UNWIND_ARM64
	unwind_set(walk, UNWIND_LR, walk->word + walk->rule.offset[UNWIND_SLOT_RA],
		   UNWIND_HAS_ADDRESS);
#endif
	walk->interrupted = false;
	return UNWIND_GOING;
}

UNWIND_INLINE bool unwind_find_cfa(struct unwind_walk *walk, void *env)
{
	const struct unwind_rule *rule = &walk->rule;

#ifdef UNWIND_ARM64
	/* After a step by frame pointer: this frame's own record tells where its CFA is. */
	if (walk->knowledge[UNWIND_SP] != UNWIND_HAS_VALUE && rule->cfa_register == UNWIND_SP) {
		if (rule->kind != UNWIND_REGISTER || rule->place[UNWIND_SLOT_FP] != UNWIND_AT_CFA ||
		    !unwind_register(walk, env, UNWIND_FP, &walk->cfa))
			return false;
		walk->cfa -= rule->offset[UNWIND_SLOT_FP];
		return true;
	}
#endif
	if (!unwind_register(walk, env, rule->cfa_register, &walk->cfa))
		return false;
	walk->cfa += rule->cfa_offset;
	if (rule->kind != UNWIND_DEREF)
		return true;
	if (!unwind_read_word(env, walk->cfa, &walk->cfa))
		return false;
	walk->cfa += rule->operand;
	return true;
}

/* Moves the stack pointer from the system stack to the frame's place on the goroutine's. */
UNWIND_INLINE bool unwind_to_goroutine(struct unwind_walk *walk, void *env)
{
	__u64 *sp = &walk->registers[UNWIND_SP];

	walk->system_sp = *sp;
	*sp = walk->goroutine_sp;
	walk->goroutine_sp = 0;
	return *sp || (unwind_find_goroutine(walk, env) && walk->word &&
		       unwind_read_word(env, walk->word + GO_G_SAVED_SP, sp));
}

/* Sets `callback_sp` to the frame of the thread's innermost callback. */
UNWIND_INLINE bool unwind_find_callback(struct unwind_walk *walk, void *env)
{
	__u64 m, its_m;

	return unwind_register(walk, env, UNWIND_G, &walk->word) &&
	       unwind_read_word(env, walk->word + GO_G_M, &m) &&
	       unwind_read_word(env, m + GO_M_G0, &walk->word) &&
	       unwind_read_word(env, walk->word + GO_G_M, &its_m) && its_m == m &&
	       unwind_read_word(env, walk->word + GO_G_SAVED_SP, &walk->callback_sp);
}

/*
 * A callback from C has a frame on each stack. Its frame on the goroutine's stack lies just below
 * the Go function that called C. Its frame on the system stack returns to C, and links to the next
 * outer callback.
 */
UNWIND_INLINE bool unwind_to_system_stack(struct unwind_walk *walk, void *env)
{
	__u64 *sp = &walk->registers[UNWIND_SP], *callback = &walk->callback_sp;

	if (!*callback && !unwind_find_callback(walk, env))
		return false;
	UNWIND_BARRIER();
	/* Skip a callback that is just beginning or ending: the walk has already passed it. */
	if (*callback < walk->system_sp &&
	    !unwind_read_word(env, *callback + walk->rule.operand, callback))
		return false;
	walk->goroutine_sp = *sp + walk->rule.cfa_offset;
	*sp = *callback;
	return *sp > walk->system_sp && unwind_read_word(env, *sp + walk->rule.operand, callback);
}

/* Sets one slot of `recovered`. `number` is the register that the slot tracks. */
UNWIND_INLINE void unwind_recover(struct unwind_walk *walk, void *env, int slot, __u32 number)
{
	const struct unwind_rule *rule = &walk->rule;
	__u8 *knowledge = &walk->recovered_knowledge[slot];
	__u64 *value = &walk->recovered[slot];
	__u8 place = rule->place[slot];

	if (place == UNWIND_SAME) {
		*value = walk->registers[number];
		*knowledge = walk->knowledge[number];
	} else if (place == UNWIND_AT_CFA) {
		*value = walk->cfa + rule->offset[slot];
		*knowledge = UNWIND_HAS_ADDRESS;
	} else if (place != UNWIND_LOST && unwind_register(walk, env, rule->base[slot], value)) {
		*value += rule->offset[slot];
		*knowledge = place == UNWIND_IN_REGISTER ? UNWIND_HAS_VALUE : UNWIND_HAS_ADDRESS;
	} else {
		*knowledge = UNWIND_HAS_NOTHING;
	}
	UNWIND_BARRIER();
}

UNWIND_INLINE void unwind_restore(struct unwind_walk *walk, int slot, __u32 number)
{
	unwind_set(walk, number, walk->recovered[slot], walk->recovered_knowledge[slot]);
}

/*
 * Each frame must lie above the previous one. A frame that keeps its return address in a register
 * may be empty. That cannot repeat, since the caller's value of the register is unknown.
 */
UNWIND_INLINE bool unwind_makes_progress(const struct unwind_walk *walk)
{
	if (walk->cfa == walk->registers[UNWIND_SP])
		return walk->rule.place[UNWIND_SLOT_RA] == UNWIND_IN_REGISTER;
	return walk->cfa > walk->registers[UNWIND_SP] || walk->rule.kind == UNWIND_SWITCH;
}

UNWIND_INLINE __u32 unwind_by_rule(struct unwind_walk *walk, void *env)
{
	if (!unwind_find_cfa(walk, env) || !unwind_makes_progress(walk))
		return UNWIND_BROKEN;

	UNWIND_BARRIER();
	unwind_recover(walk, env, UNWIND_SLOT_RA, UNWIND_SP);
	unwind_recover(walk, env, UNWIND_SLOT_FP, UNWIND_FP);
	unwind_recover(walk, env, UNWIND_SLOT_AUX, UNWIND_AUX);
	unwind_recover(walk, env, UNWIND_SLOT_G, UNWIND_G);

	walk->pc = walk->recovered[UNWIND_SLOT_RA];
	if (walk->recovered_knowledge[UNWIND_SLOT_RA] != UNWIND_HAS_VALUE &&
	    (walk->recovered_knowledge[UNWIND_SLOT_RA] != UNWIND_HAS_ADDRESS ||
	     !unwind_read_word(env, walk->pc, &walk->pc)))
		return UNWIND_BROKEN;
	walk->pc &= UNWIND_ADDRESS_MASK;

	unwind_know_all(walk, UNWIND_HAS_NOTHING);
	unwind_set(walk, UNWIND_SP, walk->cfa, UNWIND_HAS_VALUE);
	unwind_restore(walk, UNWIND_SLOT_FP, UNWIND_FP);
	unwind_restore(walk, UNWIND_SLOT_AUX, UNWIND_AUX);
	unwind_restore(walk, UNWIND_SLOT_G, UNWIND_G);
	walk->interrupted = walk->rule.kind == UNWIND_GO_INJECTED;
#ifdef UNWIND_ARM64
	/* To fake the call, the handler pushed the link register. */
	if (walk->interrupted) {
		unwind_set(walk, UNWIND_LR, walk->cfa, UNWIND_HAS_ADDRESS);
		walk->registers[UNWIND_SP] += 16;
	}
#endif
	return UNWIND_GOING;
}

UNWIND_INLINE __u32 unwind_to_caller(struct unwind_walk *walk, void *env)
{
	switch (walk->rule.kind) {
	case UNWIND_NO_RULE:
		return walk->scan.has_record ? unwind_by_frame_pointer(walk) : UNWIND_BROKEN;
	case UNWIND_UNSUPPORTED:
		return UNWIND_BROKEN;
	case UNWIND_ROOT:
		return UNWIND_COMPLETE;
	case UNWIND_SIGNAL:
		return unwind_signal(walk, env);
	case UNWIND_CLONE:
		if (unwind_register(walk, env, UNWIND_RESULT, &walk->word) && !walk->word)
			return UNWIND_COMPLETE;
		break;
	case UNWIND_GO_SYSTEM:
		if (!unwind_to_goroutine(walk, env))
			return UNWIND_BROKEN;
		break;
	case UNWIND_GO_CALLBACK:
		if (!unwind_to_system_stack(walk, env))
			return UNWIND_BROKEN;
		break;
	case UNWIND_GO_MORESTACK:
		if (!unwind_find_goroutine(walk, env))
			return UNWIND_BROKEN;
		UNWIND_BARRIER();
		/* A goroutine that morestack has preempted is no longer this thread's. */
		return walk->word ? unwind_morestack(walk, env) : UNWIND_COMPLETE;
	}
	UNWIND_BARRIER();
	return unwind_by_rule(walk, env);
}
