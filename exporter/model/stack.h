/* A call stack of symbolized frames. frame.h has the rules for sharing one. */
#pragma once

#include "exporter/model/frame.h"

struct stack {
	uint64_t hash;
	uint32_t n_frames;	/* at least 1 */
	struct frame *frames[]; /* the leaf first: kernel frames, then user frames */
};

/* Takes over the caller's references to the frames. */
struct stack *stack_new(struct frame *const *frames, uint32_t n_frames);
/* Of one frame, which is a marker. */
struct stack *stack_new_marker(const char *name);
struct stack *stack_ref(struct stack *stack);
void stack_unref(struct stack *stack);
guint stack_hash(gconstpointer stack);
gboolean stack_equal(gconstpointer a, gconstpointer b);
DEFINE_AUTO(struct stack, stack_unref)

/* Whether its root is a thread's first function, and no marker. */
static inline bool stack_is_whole(const struct stack *stack)
{
	return !g_str_equal(stack->frames[stack->n_frames - 1]->kind, FRAME_KIND_MARKER);
}

/* Whether both ran the same functions in user space, at whatever lines. */
bool stack_same_user_functions(const struct stack *a, const struct stack *b);
