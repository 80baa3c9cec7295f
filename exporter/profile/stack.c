#include "exporter/profile/stack.h"

#include <string.h>

uint64_t text_hash(const char *text)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (const char *c = text; *c; c++)
		hash = (hash ^ (unsigned char)*c) * UINT64_C(0x100000001b3);
	return hash;
}

/* An object's strings lie behind it, in the same allocation. These measure them, then copy them. */
static size_t text_size(const char *text)
{
	if (!text)
		return 1;
	/* Mending turns a bad byte into at most one U+FFFD. */
	return strlen(text) * (g_utf8_validate(text, -1, NULL) ? 1 : 3) + 1;
}

static const char *text_put(char **cursor, const char *text, uint64_t *hash)
{
	g_autofree char *mended =
		!text || g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
	const char *copy = *cursor;

	*cursor = g_stpcpy(*cursor, mended ?: text ?: "") + 1;
	*hash = hash_mix(*hash, text_hash(copy));
	return copy;
}

struct frame *frame_new(const char *mapping, const char *build_id, uint64_t offset,
			const struct frame_line *lines, uint32_t n_lines)
{
	size_t size = sizeof(struct frame) + text_size(mapping) + text_size(build_id);

	for (uint32_t i = 0; i < n_lines; i++)
		size += sizeof(lines[i]) + text_size(lines[i].function) + text_size(lines[i].file);

	struct frame *frame = g_atomic_rc_box_alloc0(size);
	char *cursor = (char *)&frame->lines[n_lines];

	frame->hash = hash_mix(hash_mix(0, n_lines), offset);
	frame->mapping = text_put(&cursor, mapping, &frame->hash);
	frame->build_id = text_put(&cursor, build_id, &frame->hash);
	frame->offset = offset;
	frame->n_lines = n_lines;
	for (uint32_t i = 0; i < n_lines; i++) {
		frame->lines[i].function = text_put(&cursor, lines[i].function, &frame->hash);
		frame->lines[i].file = text_put(&cursor, lines[i].file, &frame->hash);
		frame->lines[i].line = lines[i].line;
		frame->lines[i].start_line = lines[i].start_line;
		frame->hash = hash_mix(hash_mix(frame->hash, lines[i].line), lines[i].start_line);
	}
	return frame;
}

struct frame *frame_new_named(const char *mapping, const char *function)
{
	return frame_new(mapping, "", 0, &(struct frame_line){ .function = function }, 1);
}

struct frame *frame_ref(struct frame *frame)
{
	return g_atomic_rc_box_acquire(frame);
}

void frame_unref(struct frame *frame)
{
	if (frame)
		g_atomic_rc_box_release(frame);
}

guint frame_hash(gconstpointer frame)
{
	return ((const struct frame *)frame)->hash;
}

gboolean frame_equal(gconstpointer a, gconstpointer b)
{
	const struct frame *x = a, *y = b;

	if (x == y)
		return true;
	if (x->hash != y->hash || x->offset != y->offset || x->n_lines != y->n_lines ||
	    !g_str_equal(x->mapping, y->mapping) || !g_str_equal(x->build_id, y->build_id))
		return false;
	for (uint32_t i = 0; i < x->n_lines; i++)
		if (x->lines[i].line != y->lines[i].line ||
		    x->lines[i].start_line != y->lines[i].start_line ||
		    !g_str_equal(x->lines[i].function, y->lines[i].function) ||
		    !g_str_equal(x->lines[i].file, y->lines[i].file))
			return false;
	return true;
}

struct stack *stack_new(struct frame *const *frames, uint32_t n_frames)
{
	for (uint32_t i = 0; i < n_frames; i++)
		frame_ref(frames[i]);
	return stack_new_take(frames, n_frames);
}

struct stack *stack_new_take(struct frame *const *frames, uint32_t n_frames)
{
	struct stack *stack = g_atomic_rc_box_alloc0(sizeof(*stack) + n_frames * sizeof(void *));

	stack->n_frames = n_frames;
	for (uint32_t i = 0; i < n_frames; i++) {
		stack->frames[i] = frames[i];
		stack->hash = hash_mix(stack->hash, frames[i]->hash);
	}
	return stack;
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

struct labels *labels_new(const struct labels *model)
{
	struct labels *labels = g_atomic_rc_box_alloc0(
		sizeof(*labels) + text_size(model->type) + text_size(model->cgroup) +
		text_size(model->comm) + text_size(model->thread) + text_size(model->reason));
	char *cursor = (char *)(labels + 1);

	labels->hash = hash_mix(0, model->pid);
	labels->type = text_put(&cursor, model->type, &labels->hash);
	labels->cgroup = text_put(&cursor, model->cgroup, &labels->hash);
	labels->comm = text_put(&cursor, model->comm, &labels->hash);
	labels->thread = text_put(&cursor, model->thread, &labels->hash);
	labels->reason = text_put(&cursor, model->reason, &labels->hash);
	labels->pid = model->pid;
	labels->cpu = model->cpu;
	labels->hash_without_cpu = labels->hash;
	labels->hash = hash_mix(labels->hash, model->cpu);
	return labels;
}

struct labels *labels_ref(struct labels *labels)
{
	return g_atomic_rc_box_acquire(labels);
}

void labels_unref(struct labels *labels)
{
	if (labels)
		g_atomic_rc_box_release(labels);
}

guint labels_hash(gconstpointer labels)
{
	return ((const struct labels *)labels)->hash;
}

gboolean labels_equal(gconstpointer a, gconstpointer b)
{
	const struct labels *x = a, *y = b;

	return x == y || (x->hash == y->hash && x->pid == y->pid && x->cpu == y->cpu &&
			  g_str_equal(x->type, y->type) && g_str_equal(x->cgroup, y->cgroup) &&
			  g_str_equal(x->comm, y->comm) && g_str_equal(x->thread, y->thread) &&
			  g_str_equal(x->reason, y->reason));
}
