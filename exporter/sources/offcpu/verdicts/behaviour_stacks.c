/* Chooses the stacks that stand for the waits that got none. */
#include "exporter/sources/offcpu/verdicts/behaviour_records.h"

static bool is_runtimes(const struct frame *frame)
{
	return !g_str_equal(frame->kind, FRAME_KIND_NATIVE) &&
	       !g_str_equal(frame->kind, FRAME_KIND_KERNEL);
}

static bool has_runtime_frames(const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->n_frames; i++)
		if (is_runtimes(stack->frames[i]))
			return true;
	return false;
}

/*
 * The kernel's part differs with how the stack was taken, and tells nothing about the caller. A new
 * program's first stacks lack their interpreted frames, which is no difference either.
 */
static bool have_same_user_frames(const struct stack *a, const struct stack *b)
{
	if (a->hash == b->hash)
		return true;

	bool is_native_only = !has_runtime_frames(a) || !has_runtime_frames(b);

	for (uint32_t i = a->n_frames, j = b->n_frames;; i--, j--) {
		while (is_native_only && i > 0 && is_runtimes(a->frames[i - 1]))
			i--;
		while (is_native_only && j > 0 && is_runtimes(b->frames[j - 1]))
			j--;
		if (!i || !j)
			return true;
		if (g_str_equal(a->frames[i - 1]->kind, FRAME_KIND_KERNEL))
			return g_str_equal(b->frames[j - 1]->kind, FRAME_KIND_KERNEL);
		if (!frame_equal(a->frames[i - 1], b->frames[j - 1]))
			return false;
	}
}

static bool differs(const struct example *example, const struct stack *stack)
{
	return example->stack && stack_is_whole(example->stack) && stack_is_whole(stack) &&
	       !have_same_user_frames(example->stack, stack);
}

static bool is_native_part_of(const struct stack *part, const struct stack *stack)
{
	return part->hash != stack->hash && !has_runtime_frames(part) && stack_is_whole(stack) &&
	       has_runtime_frames(stack) && have_same_user_frames(part, stack);
}

/* Weighted reservoir sampling. A stack that lacks frames never replaces one that has them. */
static void offer(struct behaviour *behaviour, struct example *example, struct stack *stack,
		  uint64_t weight)
{
	bool had_whole = example->stack && stack_is_whole(example->stack);

	if (had_whole && (!stack_is_whole(stack) || is_native_part_of(stack, example->stack)))
		return;
	if (example->chosen_ns != behaviour->now_ns || !had_whole ||
	    is_native_part_of(example->stack, stack))
		example->weight = 0;
	example->chosen_ns = behaviour->now_ns;
	example->weight += weight;
	if (g_rand_double(behaviour->random) * example->weight > weight)
		return;
	stack_ref(stack);
	stack_unref(example->stack);
	example->stack = stack;
}

void behaviour_add_stack(struct behaviour *behaviour, const struct wait_place *place,
			 struct stack *stack, uint64_t weight)
{
	struct usage *usage = usage_use(thread_use(behaviour, place), place);
	struct site *site = site_use(behaviour, place->site);

	if (differs(&usage->example, stack))
		site->varied_ns = behaviour->now_ns;
	site->n_equal_stacks =
		differs(&site->example, stack) ? 0 : site->n_equal_stacks + stack_is_whole(stack);
	offer(behaviour, &usage->example, stack, weight);
	offer(behaviour, &site->example, stack, weight);
	offer(behaviour, &site_use(behaviour, program_key(place))->example, stack, weight);
}

static struct stack *site_stack(const struct behaviour *behaviour, uint64_t key)
{
	const struct site *site = site_find(behaviour, key);

	return site ? site->example.stack : NULL;
}

/* A thread that has been woken waits for a CPU in the stack in which it was blocked. */
static struct stack *stack_at_wakeup(const struct behaviour *behaviour, const struct thread *thread)
{
	const struct usage *longest = thread->usages;

	for (const struct usage *usage = longest; usage < thread->usages + SITES_PER_THREAD;
	     usage++)
		if (usage->time_ns > longest->time_ns)
			longest = usage;
	return longest->example.stack ?: site_stack(behaviour, longest->site);
}

struct stack *behaviour_stack(struct behaviour *behaviour, const struct wait_place *place)
{
	struct thread *thread = thread_use(behaviour, place);
	struct stack *own = usage_use(thread, place)->example.stack;
	const struct site *site = site_find(behaviour, place->site);

	if (site && site->n_equal_stacks >= UNIFORM_STACKS && !(own && stack_is_whole(own)))
		return site->example.stack;
	if (own || (place->reason != REASON_RUNQUEUE && place->reason != REASON_THROTTLED))
		return own ?: site_stack(behaviour, place->site);
	/* These sites are one for each process, and a short-lived one may have got no stack. */
	return stack_at_wakeup(behaviour, thread)	  ?:
		       site_stack(behaviour, place->site) ?:
							    site_stack(behaviour, program_key(place));
}

struct stack *behaviour_usual_stack(const struct behaviour *behaviour, uint32_t pid, uint32_t tid,
				    uint32_t site)
{
	const struct thread *thread =
		g_hash_table_lookup(behaviour->threads, GUINT_TO_POINTER(tid));
	const struct site *known = site_find(behaviour, site);

	if (!known)
		return NULL;

	bool is_loop = known->is_poll && known->idle_ns && !known->active_ns;

	if (!is_loop && known->varied_ns && behaviour->now_ns - known->varied_ns < SUSPICION_NS)
		return NULL;
	for (int i = 0; thread && thread->pid == pid && i < SITES_PER_THREAD; i++)
		if (thread->usages[i].site == site && thread->usages[i].example.stack)
			return thread->usages[i].example.stack;
	return known->n_equal_stacks >= UNIFORM_STACKS ? known->example.stack : NULL;
}
