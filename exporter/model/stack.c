#include "exporter/model/stack.h"

struct stack *stack_new(struct frame *const *frames, uint32_t n_frames)
{
	struct stack *stack = g_atomic_rc_box_alloc0(sizeof(*stack) + n_frames * sizeof(void *));

	stack->n_frames = n_frames;
	for (uint32_t i = 0; i < n_frames; i++) {
		stack->frames[i] = frames[i];
		stack->hash = hash_mix(stack->hash, frames[i]->hash);
	}
	return stack;
}

struct stack *stack_new_marker(const char *name)
{
	struct frame *marker = frame_new_marker(name);

	return stack_new(&marker, 1);
}

struct stack *stack_ref(struct stack *stack)
{
	return g_atomic_rc_box_acquire(stack);
}

static void stack_clear(gpointer data)
{
	struct stack *stack = data;

	for (uint32_t i = 0; i < stack->n_frames; i++)
		frame_unref(stack->frames[i]);
}

void stack_unref(struct stack *stack)
{
	if (stack)
		g_atomic_rc_box_release_full(stack, stack_clear);
}

guint stack_hash(gconstpointer stack)
{
	return ((const struct stack *)stack)->hash;
}

gboolean stack_equal(gconstpointer a, gconstpointer b)
{
	const struct stack *x = a, *y = b;

	if (x == y)
		return true;
	if (x->hash != y->hash || x->n_frames != y->n_frames)
		return false;
	for (uint32_t i = 0; i < x->n_frames; i++)
		if (!frame_equal(x->frames[i], y->frames[i]))
			return false;
	return true;
}

static uint32_t count_kernel_frames(const struct stack *stack)
{
	uint32_t n = 0;

	while (n < stack->n_frames && g_str_equal(stack->frames[n]->kind, FRAME_KIND_KERNEL))
		n++;
	return n;
}

bool stack_same_user_functions(const struct stack *a, const struct stack *b)
{
	uint32_t i = count_kernel_frames(a), j = count_kernel_frames(b);

	if (a->n_frames - i != b->n_frames - j)
		return false;
	for (; i < a->n_frames; i++, j++)
		if (!frame_same_function(a->frames[i], b->frames[j]))
			return false;
	return true;
}
