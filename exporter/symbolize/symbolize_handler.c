#include "exporter/symbolize/symbolize_handler.h"

#include <malloc.h>

#include "exporter/base/clock.h"
#include "exporter/symbolize/binary.h"
#include "exporter/worker/sandbox.h"

#define CACHE_MAX_FILES 64
#define CACHE_MAX_BYTES (16 << 20)
/* Files that are needed in every window may take more, or each window would parse them again. */
#define BUSY_MAX_BYTES (SANDBOX_MEMORY_BYTES / 2)

struct entry {
	uint64_t key;
	uint32_t epoch; /* downloads_epoch() when the file was parsed */
	int64_t used_ns;
	struct binary *binary;
};

struct binary_cache {
	GQueue entries; /* the most recently used first */
	int64_t idle_limit_ns;
};

void *binary_cache_new(int64_t idle_limit_ns)
{
	struct binary_cache *cache = g_new0(struct binary_cache, 1);

	cache->idle_limit_ns = idle_limit_ns;
	return cache;
}

static void entry_free(struct entry *entry)
{
	binary_free(entry->binary);
	g_free(entry);
}

/* Removes the file's entry, or makes an empty one. A finished download can outdate an entry. */
static struct entry *take_entry(struct binary_cache *cache, uint64_t key, uint32_t epoch)
{
	for (GList *link = cache->entries.head; link; link = link->next) {
		struct entry *entry = link->data;

		if (entry->key != key)
			continue;
		g_queue_delete_link(&cache->entries, link);
		if (entry->epoch == epoch || !binary_lacks_debug_file(entry->binary))
			return entry;
		entry_free(entry);
		break;
	}
	return g_memdup2(&(struct entry){ .key = key, .epoch = epoch }, sizeof(struct entry));
}

void binary_cache_forget(void *cache, uint64_t key)
{
	entry_free(take_entry(cache, key, 0));
}

static bool must_evict(struct binary_cache *cache, bool may_measure_heap)
{
	const struct entry *oldest = g_queue_peek_tail(&cache->entries);
	int64_t age_ns = clock_monotonic_ns() - oldest->used_ns;
	bool busy = age_ns < cache->idle_limit_ns / 2;
	struct mallinfo2 heap = may_measure_heap ? mallinfo2() : (struct mallinfo2){};

	return cache->entries.length > CACHE_MAX_FILES || age_ns > cache->idle_limit_ns ||
	       heap.uordblks + heap.hblkhd > (busy ? BUSY_MAX_BYTES : CACHE_MAX_BYTES);
}

void binary_cache_trim(void *data, bool may_measure_heap)
{
	struct binary_cache *cache = data;

	while (cache->entries.length > 0 && must_evict(cache, may_measure_heap))
		entry_free(g_queue_pop_tail(&cache->entries));
}

static uint32_t add_text(GString *texts, const char *text)
{
	uint32_t at = texts->len;

	g_string_append_len(texts, text ?: "", text ? strnlen(text, MESSAGE_MAX_TEXT_BYTES) : 0);
	g_string_append_c(texts, '\0');
	return at;
}

static GVariant *build_reply(struct binary *binary, GVariant *request)
{
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct reply_line));
	g_autoptr(GString) texts = g_string_new(NULL);
	struct binary_frame frame;
	size_t n_offsets;
	const uint64_t *offsets = g_variant_get_fixed_array(request, &n_offsets, sizeof(*offsets));

	for (uint32_t index = 0; index < n_offsets; index++) {
		binary_symbolize(binary, offsets[index], &frame);
		for (size_t i = 0; i < frame.n_lines; i++) {
			struct reply_line line = { frame.start, index, .line = frame.lines[i].line,
						   .start_line = frame.lines[i].start_line };

			line.function = add_text(texts, frame.lines[i].function);
			line.file = add_text(texts, frame.lines[i].file);
			g_array_append_val(lines, line);
		}
	}
	return g_variant_new(
		"(^ay@ay@a" REPLY_LINE_TYPE ")", binary_build_id(binary),
		g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, texts->str, texts->len, 1),
		g_variant_new_fixed_array(G_VARIANT_TYPE(REPLY_LINE_TYPE), lines->data, lines->len,
					  sizeof(struct reply_line)));
}

static void ask_daemon(void *context G_GNUC_UNUSED, const struct debug_query *query,
		       struct message *ret_files)
{
	worker_query(g_variant_new("(bb^ay@ay)", query->supplement, query->remote, query->build_id,
				   message_text(query->link)),
		     ret_files);
}

int symbolize_handle(struct worker_request *request, GVariant **ret_reply, struct error *err)
{
	struct debug_finder finder = { .find = ask_daemon };
	struct binary_cache *cache = request->cache;
	g_autoptr(GVariant) offsets = NULL;
	gboolean use_dwarf;
	uint32_t epoch;

	g_variant_get(request->body, "(ub@at)", &epoch, &use_dwarf, &offsets);

	struct entry *entry = take_entry(cache, request->key, epoch);
	int r = entry->binary ? 0 : binary_new(request->fd, use_dwarf, finder, &entry->binary, err);

	if (r < 0) {
		entry_free(entry);
		return r;
	}
	entry->used_ns = clock_monotonic_ns();
	g_queue_push_head(&cache->entries, entry);
	*ret_reply = build_reply(entry->binary, offsets);
	binary_release_pages(entry->binary);
	return 0;
}
