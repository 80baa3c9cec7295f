#include "exporter/model/frame.h"

struct frame *frame_new(const char *kind, const char *mapping, const char *build_id,
			uint64_t offset, const struct frame_line *lines, uint32_t n_lines)
{
	size_t size =
		sizeof(struct frame) + text_size(kind) + text_size(mapping) + text_size(build_id);

	for (uint32_t i = 0; i < n_lines; i++)
		size += sizeof(lines[i]) + text_size(lines[i].function) + text_size(lines[i].file);

	struct frame *frame = g_atomic_rc_box_alloc0(size);
	char *cursor = (char *)&frame->lines[n_lines];

	frame->hash = hash_mix(hash_mix(0, n_lines), offset);
	frame->kind = text_put(&cursor, kind, &frame->hash);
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

struct frame *frame_new_marker(const char *name)
{
	return frame_new(FRAME_KIND_MARKER, "", "", 0, &(struct frame_line){ .function = name }, 1);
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
	    !g_str_equal(x->kind, y->kind) || !g_str_equal(x->mapping, y->mapping) ||
	    !g_str_equal(x->build_id, y->build_id))
		return false;
	for (uint32_t i = 0; i < x->n_lines; i++)
		if (x->lines[i].line != y->lines[i].line ||
		    x->lines[i].start_line != y->lines[i].start_line ||
		    !g_str_equal(x->lines[i].function, y->lines[i].function) ||
		    !g_str_equal(x->lines[i].file, y->lines[i].file))
			return false;
	return true;
}

bool frame_same_function(const struct frame *a, const struct frame *b)
{
	return g_str_equal(a->mapping, b->mapping) &&
	       g_str_equal(a->lines[a->n_lines - 1].function, b->lines[b->n_lines - 1].function);
}

enum code_kind code_kind_of(const struct frame *frame)
{
	if (g_str_equal(frame->kind, FRAME_KIND_NATIVE))
		return CODE_NATIVE;
	if (g_str_equal(frame->kind, FRAME_KIND_KERNEL))
		return CODE_KERNEL;
	return g_str_equal(frame->kind, FRAME_KIND_MARKER) ? CODE_OTHER : CODE_INTERPRETED;
}

const char *code_kind_name(enum code_kind kind)
{
	return (const char *[]){ "native", "kernel", "interpreted", "other" }[kind];
}
