/* The daemon's side of symbolize_method. */
#include "exporter/symbolize/symbolize.h"

#include <errno.h>
#include <inttypes.h>

#include "exporter/base/log.h"
#include "exporter/symbolize/binary.h"
#include "exporter/symbolize/downloads.h"
#include "exporter/symbolize/symbolize_handler.h"

#define MAX_WITHOUT_DWARF 256

/* What the daemon keeps for each worker. */
struct state {
	const char *debug_directory;
	struct downloads *downloads;

	/* A ring of the keys of files whose DWARF has killed a worker or taken too long. */
	uint64_t without_dwarf[MAX_WITHOUT_DWARF];
	size_t n_without_dwarf;
};

static struct state *state_get(const struct worker_call *call, const struct debug_sources *sources)
{
	void **slot = worker_call_state(call);

	if (!*slot) {
		struct state *state = *slot = g_new0(struct state, 1);

		state->debug_directory = sources->directory;
		state->downloads =
			downloads_new(worker_program(call->worker), sources->debuginfod_urls,
				      worker_cancel_fd(call->worker));
	}
	return *slot;
}

static void state_free(void *state)
{
	downloads_free(((struct state *)state)->downloads);
	g_free(state);
}

static int answer_query(const struct worker_call *call, GVariant *query, struct message *ret_files)
{
	struct state *state = *worker_call_state(call);
	gboolean supplement, remote;
	const char *build_id, *link;

	g_variant_get(query, "(bb^&ay^&ay)", &supplement, &remote, &build_id, &link);
	if (strlen(link) > MESSAGE_MAX_TEXT_BYTES)
		return -EBADMSG;
	if (remote)
		downloads_find(state->downloads, build_id, ret_files);
	else
		debug_files_open(&(struct debug_query){ supplement, remote, build_id, link },
				 call->file, state->debug_directory, ret_files);
	return 0;
}

static char *name_by_offset(const char *path, uint64_t offset)
{
	g_autofree char *base = g_path_get_basename(path);

	return g_strdup_printf("%s+0x%" PRIx64, base, offset);
}

struct frame *unsymbolized_frame_new(const char *kind, const char *path, uint64_t offset)
{
	g_autofree char *name = name_by_offset(path, offset);

	return frame_new(kind, path, "", offset, &(struct frame_line){ .function = name }, 1);
}

/* A cursor over a reply. `lines` starts at the first line that has not been read. */
struct reply_reader {
	const char *build_id, *texts;
	size_t text_bytes;
	const struct reply_line *lines;
	size_t n_lines;
};

static const char *text_at(const struct reply_reader *reader, uint32_t at)
{
	size_t room = at < reader->text_bytes ? reader->text_bytes - at : 0;

	if (!room || !memchr(reader->texts + at, '\0', MIN(room, MESSAGE_MAX_TEXT_BYTES + 1)))
		return NULL;
	return reader->texts + at;
}

/* Returns NULL if the reply is malformed or exceeds a limit. */
static struct frame *read_frame(struct reply_reader *reader, uint32_t index, const char *path,
				uint64_t offset)
{
	struct frame_line lines[BINARY_MAX_LINES];
	g_autofree char *unnamed = NULL;
	size_t n_lines = 0;

	for (; reader->n_lines && reader->lines->frame == index;
	     reader->lines++, reader->n_lines--) {
		struct frame_line line = { text_at(reader, reader->lines->function),
					   text_at(reader, reader->lines->file),
					   reader->lines->line, reader->lines->start_line };

		if (n_lines == BINARY_MAX_LINES || !line.function || !line.file)
			return NULL;
		if (!*line.function)
			line.function = unnamed =
				unnamed ?: name_by_offset(path, reader->lines->start);
		lines[n_lines++] = line;
	}
	return n_lines ? frame_new(FRAME_KIND_NATIVE, path, reader->build_id, offset, lines,
				   n_lines) :
			 NULL;
}

static int symbolize_batch(const struct worker_call *call, bool use_dwarf, const uint64_t *offsets,
			   size_t n_offsets, GPtrArray *frames, struct error *err)
{
	struct state *state = *worker_call_state(call);
	GVariant *request = g_variant_new("(ub@at)", downloads_epoch(state->downloads), use_dwarf,
					  g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, offsets,
								    n_offsets, sizeof(*offsets)));
	g_autoptr(GVariant) reply = NULL, texts = NULL, lines = NULL;
	struct reply_reader reader;

	int r = worker_call_send(call, request, &reply, err);
	if (r < 0)
		return r;

	g_variant_get(reply, "(^&ay@ay@a" REPLY_LINE_TYPE ")", &reader.build_id, &texts, &lines);
	reader.texts = g_variant_get_fixed_array(texts, &reader.text_bytes, 1);
	reader.lines = g_variant_get_fixed_array(lines, &reader.n_lines, sizeof(*reader.lines));
	if (!build_id_is_valid(reader.build_id))
		reader.build_id = "";
	for (size_t i = 0; i < n_offsets; i++) {
		struct frame *frame = read_frame(&reader, i, call->file->path, offsets[i]);

		if (!frame)
			return worker_call_reject(call, err);
		g_ptr_array_add(frames, frame);
	}
	return 0;
}

static int symbolize_all(const struct worker_call *call, bool use_dwarf, const uint64_t *offsets,
			 size_t n_offsets, struct frame **ret_frames, struct error *err)
{
	g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);

	while (frames->len < n_offsets) {
		size_t n = MIN(n_offsets - frames->len, SYMBOLIZE_MAX_OFFSETS);

		int r = symbolize_batch(call, use_dwarf, offsets + frames->len, n, frames, err);
		if (r < 0)
			return r;
	}
	for (size_t i = 0; i < n_offsets; i++)
		ret_frames[i] = frame_ref(frames->pdata[i]);
	return 0;
}

static bool may_use_dwarf(const struct state *state, uint64_t key)
{
	for (size_t i = 0; i < MIN(state->n_without_dwarf, MAX_WITHOUT_DWARF); i++)
		if (state->without_dwarf[i] == key)
			return false;
	return true;
}

int symbolize_request(struct worker *worker, const struct debug_sources *sources,
		      const struct worker_file *file, const uint64_t *offsets, size_t n_offsets,
		      struct frame **ret_frames, struct error *err)
{
	struct worker_call call = worker_call_begin(worker, &symbolize_method, file);
	struct state *state = state_get(&call, sources);
	bool use_dwarf = may_use_dwarf(state, file->key);
	int r = symbolize_all(&call, use_dwarf, offsets, n_offsets, ret_frames, err);

	if (!use_dwarf || (r != -EPIPE && r != -ETIMEDOUT))
		return r;

	struct error first = *err;

	/* The attempt without DWARF gets a deadline of its own. */
	call = worker_call_begin(worker, &symbolize_method, file);
	r = symbolize_all(&call, false, offsets, n_offsets, ret_frames, err);
	if (r < 0)
		return r;
	log_warn("%s; its frames are named from symbol tables alone", first.message);
	state->without_dwarf[state->n_without_dwarf++ % MAX_WITHOUT_DWARF] = file->key;
	return 0;
}

const struct worker_method symbolize_method = {
	.name = "symbolize",
	.request_type = "(ubat)", /* downloads_epoch(), whether to use DWARF, offsets */
	.reply_type = "(ayaya" REPLY_LINE_TYPE ")", /* the build id, a string table, lines */
	.handle = symbolize_handle,
	.cache_new = binary_cache_new,
	.cache_forget = binary_cache_forget,
	.cache_trim = binary_cache_trim,
	.answer_query = answer_query,
	.query_type = "(bbayay)", /* a struct debug_query */
	/* A debug file and its supplement, each on this host and then from debuginfod. */
	.max_queries = 4,
	.state_free = state_free,
};
