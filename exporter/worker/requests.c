/* What the daemon asks of a worker, and the checks on each reply. */
#include <errno.h>
#include <inttypes.h>

#include "exporter/base/log.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/symbolize/debug_files.h"
#include "exporter/unwind/table.h"
#include "exporter/worker/call.h"

int worker_unwind_table(struct worker *worker, const struct worker_file *file, GBytes **ret,
			struct error *err)
{
	struct call call = call_begin(worker, file);
	g_autoptr(GVariant) reply = NULL;

	int r = call_request(worker, &call, MESSAGE_GET_TABLE, NULL, MESSAGE_TABLE, &reply, err);
	if (r < 0)
		return r;

	g_autoptr(GBytes) table = g_variant_get_data_as_bytes(reply);

	if (!unwind_table_is_valid(table))
		return call_give_up(worker, &call, -EBADMSG, err);
	*ret = g_steal_pointer(&table);
	return 0;
}

int worker_find_interpreter(struct worker *worker, const struct worker_file *file,
			    struct interpreter *ret, struct error *err)
{
	struct call call = call_begin(worker, file);
	g_autoptr(GVariant) reply = NULL, found = NULL;
	const char *problem;

	int r = call_request(worker, &call, MESSAGE_GET_INTERPRETER, NULL, MESSAGE_INTERPRETER,
			     &reply, err);
	if (r < 0)
		return r;

	g_variant_get(reply, "(@ay^&ay)", &found, &problem);
	if (g_variant_get_size(found) != sizeof(*ret))
		return call_give_up(worker, &call, -EBADMSG, err);
	if (*problem)
		return error_set(err, -ENOTSUP, "%.200s", problem);
	g_variant_store(found, ret);
	return 0;
}

int worker_find_functions(struct worker *worker, const struct worker_file *file,
			  const char *const *symbols, struct function_extent *ret,
			  struct error *err)
{
	g_autoptr(GVariant) body = g_variant_ref_sink(g_variant_new_strv(symbols, -1));
	struct call call = call_begin(worker, file);
	g_autoptr(GVariant) reply = NULL;

	int r = call_request(worker, &call, MESSAGE_GET_FUNCTIONS, body, MESSAGE_FUNCTIONS, &reply,
			     err);
	if (r < 0)
		return r;
	if (g_variant_n_children(reply) != g_variant_n_children(body))
		return call_give_up(worker, &call, -EBADMSG, err);
	for (size_t i = 0; symbols[i]; i++)
		g_variant_get_child(reply, i, "(tt)", &ret[i].offset, &ret[i].size_bytes);
	return 0;
}

static bool read_jit_frames(GVariant *reply, gpointer *addresses, size_t n_addresses,
			    GHashTable *frames)
{
	if (g_variant_n_children(reply) != n_addresses)
		return false;
	for (size_t i = 0; i < n_addresses; i++) {
		struct frame_line line = {};

		g_variant_get_child(reply, i, "(^&ay^&ayu)", &line.function, &line.file,
				    &line.line);
		if (MAX(strlen(line.function), strlen(line.file)) > NAMES_MAX_TEXT_BYTES)
			return false;
		if (*line.function)
			g_hash_table_insert(
				frames, addresses[i],
				frame_new(FRAME_KIND_JIT, JIT_MAPPING, "", 0, &line, 1));
	}
	return true;
}

int worker_name_jit_code(struct worker *worker, const struct worker_file *file, bool process_gone,
			 GHashTable *frames, struct error *err)
{
	struct call call = call_begin(worker, file);
	guint n_addresses;
	g_autofree gpointer *addresses = g_hash_table_get_keys_as_array(frames, &n_addresses);

	for (size_t done = 0; done < n_addresses; done += NAMES_MAX_ADDRESSES) {
		size_t n = MIN(n_addresses - done, NAMES_MAX_ADDRESSES);
		GVariant *batch = g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, addresses + done,
							    n, sizeof(*addresses));
		g_autoptr(GVariant) body = g_variant_ref_sink(
			g_variant_new("(tb@at)", file->key, process_gone, batch));
		g_autoptr(GVariant) reply = NULL;

		int r = call_request(worker, &call, MESSAGE_GET_JIT_NAMES, body, MESSAGE_JIT_NAMES,
				     &reply, err);
		if (r < 0)
			return r;
		if (!read_jit_frames(reply, addresses + done, n, frames))
			return call_give_up(worker, &call, -EBADMSG, err);
	}
	return 0;
}

static char *name_by_offset(const char *path, uint64_t offset)
{
	g_autofree char *base = g_path_get_basename(path);

	return g_strdup_printf("%s+0x%" PRIx64, base, offset);
}

struct frame *worker_unnamed_frame(const char *kind, const char *path, uint64_t offset)
{
	g_autofree char *name = name_by_offset(path, offset);

	return frame_new(kind, path, "", offset, &(struct frame_line){ .function = name }, 1);
}

/* A reply of names, from the first line that has not been read. */
struct names {
	const char *build_id, *texts;
	size_t text_bytes;
	const struct named_line *lines;
	size_t n_lines;
};

static const char *text_at(const struct names *names, uint32_t at)
{
	size_t room = at < names->text_bytes ? names->text_bytes - at : 0;

	if (!room || !memchr(names->texts + at, '\0', MIN(room, NAMES_MAX_TEXT_BYTES + 1)))
		return NULL;
	return names->texts + at;
}

/* NULL if the worker has broken a limit. */
static struct frame *read_frame(struct names *names, uint32_t index, const char *path,
				uint64_t offset)
{
	struct frame_line lines[NAMES_MAX_LINES];
	g_autofree char *unnamed = NULL;
	size_t n_lines = 0;

	for (; names->n_lines && names->lines->frame == index; names->lines++, names->n_lines--) {
		struct frame_line line = { text_at(names, names->lines->function),
					   text_at(names, names->lines->file), names->lines->line,
					   names->lines->start_line };

		if (n_lines == NAMES_MAX_LINES || !line.function || !line.file)
			return NULL;
		if (!*line.function)
			line.function = unnamed =
				unnamed ?: name_by_offset(path, names->lines->start);
		lines[n_lines++] = line;
	}
	return n_lines ?
		       frame_new(FRAME_KIND_NATIVE, path, names->build_id, offset, lines, n_lines) :
		       NULL;
}

static int name_batch(struct worker *worker, const struct call *call, const uint64_t *offsets,
		      size_t n_offsets, GPtrArray *named, struct error *err)
{
	g_autoptr(GVariant) body = g_variant_ref_sink(g_variant_new(
		"(tub@at)", call->file->key, downloads_epoch(worker->downloads), call->use_dwarf,
		g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, offsets, n_offsets,
					  sizeof(*offsets))));
	g_autoptr(GVariant) reply = NULL, texts = NULL, lines = NULL;
	struct names names;

	int r = call_request(worker, call, MESSAGE_GET_NAMES, body, MESSAGE_NAMES, &reply, err);
	if (r < 0)
		return r;

	g_variant_get(reply, "(^&ay@ay@a" NAMED_LINE_TYPE ")", &names.build_id, &texts, &lines);
	names.texts = g_variant_get_fixed_array(texts, &names.text_bytes, 1);
	names.lines = g_variant_get_fixed_array(lines, &names.n_lines, sizeof(*names.lines));
	if (!build_id_is_valid(names.build_id))
		names.build_id = "";
	for (size_t i = 0; i < n_offsets; i++) {
		struct frame *frame = read_frame(&names, i, call->file->path, offsets[i]);

		if (!frame)
			return call_give_up(worker, call, -EBADMSG, err);
		g_ptr_array_add(named, frame);
	}
	return 0;
}

static int name_all(struct worker *worker, const struct worker_file *file, bool use_dwarf,
		    const uint64_t *offsets, size_t n_offsets, struct frame **ret_frames,
		    struct error *err)
{
	g_autoptr(GPtrArray) named = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
	struct call call = call_begin(worker, file);

	call.use_dwarf = use_dwarf;
	while (named->len < n_offsets) {
		int r = name_batch(worker, &call, offsets + named->len,
				   MIN(n_offsets - named->len, NAMES_MAX_OFFSETS), named, err);
		if (r < 0)
			return r;
	}
	for (size_t i = 0; i < n_offsets; i++)
		ret_frames[i] = frame_ref(named->pdata[i]);
	return 0;
}

static bool may_use_dwarf(const struct worker *worker, uint64_t key)
{
	for (size_t i = 0; i < MIN(worker->n_without_dwarf, MAX_WITHOUT_DWARF); i++)
		if (worker->without_dwarf[i] == key)
			return false;
	return true;
}

int worker_name_frames(struct worker *worker, const struct worker_file *file,
		       const uint64_t *offsets, size_t n_offsets, struct frame **ret_frames,
		       struct error *err)
{
	bool use_dwarf = may_use_dwarf(worker, file->key);
	int r = name_all(worker, file, use_dwarf, offsets, n_offsets, ret_frames, err);

	if (!use_dwarf || (r != -EPIPE && r != -ETIMEDOUT))
		return r;

	struct error first = *err;

	r = name_all(worker, file, false, offsets, n_offsets, ret_frames, err);
	if (r < 0)
		return r;
	log_warn("%s; its frames are named from symbol tables alone", first.message);
	worker->without_dwarf[worker->n_without_dwarf++ % MAX_WITHOUT_DWARF] = file->key;
	return 0;
}
