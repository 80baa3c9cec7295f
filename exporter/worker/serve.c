/* The worker process: it answers one request at a time, and keeps the latest files parsed. */
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>

#include "exporter/base/clock.h"
#include "exporter/runtimes/perf_map/jit_maps.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/symbolize/binary.h"
#include "exporter/symbolize/download.h"
#include "exporter/symbolize/symbols.h"
#include "exporter/unwind/table.h"
#include "exporter/worker/elf_file.h"
#include "exporter/worker/sandbox.h"

#define KEPT_MAX_FILES 64
#define KEPT_MAX_BYTES (16 << 20)
/*
 * Files that are asked about in every window may take more, or each window would parse them again.
 */
#define BUSY_MAX_BYTES (SANDBOX_MEMORY_BYTES / 2)
#define WEIGH_AFTER_CLOCKS (CLOCKS_PER_SEC / 50)
#define MMAP_THRESHOLD_BYTES (128 << 10)

struct kept {
	uint64_t key;
	uint32_t epoch;
	int64_t used_ns;
	struct binary *binary;
};

struct server {
	struct channel channel;
	int64_t idle_limit_ns;
	clock_t weighed; /* the CPU time at which the heap last was */
	GQueue kept;	 /* the most recently used first */
	GHashTable *jit_maps;
};

static struct message failure(const struct error *err)
{
	return (struct message){ MESSAGE_FAILED, .body = g_variant_new_bytestring(err->message) };
}

static struct message get_table(const struct message *request)
{
	AUTO(elf_file_free) struct elf_file *file = NULL;
	g_autoptr(GBytes) table = NULL;
	struct error err;

	if (elf_file_map(request->fds[0], &file, &err) < 0 ||
	    unwind_table_build(file->elf, &table, &err) < 0)
		return failure(&err);
	if (g_bytes_get_size(table) > MESSAGE_MAX_BYTES) {
		error_set(&err, 0, "its unwind table is over %d MB", MESSAGE_MAX_BYTES >> 20);
		return failure(&err);
	}
	return (struct message){
		MESSAGE_TABLE,
		.body = g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, table, true),
	};
}

static struct message get_functions(const struct message *request)
{
	g_autofree const char **names = g_variant_get_strv(request->body, NULL);
	AUTO(elf_file_free) struct elf_file *file = NULL;
	struct error err;

	if (elf_file_map(request->fds[0], &file, &err) < 0)
		return failure(&err);
	return (struct message){ MESSAGE_FUNCTIONS, .body = symbols_locate(file, names) };
}

static struct message get_interpreter(const struct message *request)
{
	AUTO(elf_file_free) struct elf_file *file = NULL;
	struct interpreter found;
	struct error err;

	if (elf_file_map(request->fds[0], &file, &err) < 0)
		return failure(&err);

	const char *problem = runtimes_find_interpreter(file, &found, &err) < 0 ? err.message : "";
	GVariant *bytes = g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, &found, sizeof(found), 1);

	return (struct message){ MESSAGE_INTERPRETER,
				 .body = g_variant_new("(@ay^ay)", bytes, problem) };
}

static void ask_daemon(void *channel, const struct debug_query *query, struct message *ret_files)
{
	GVariant *body = g_variant_new("(bb^ay@ay)", query->supplement, query->remote,
				       query->build_id, message_text(query->link));

	if (message_send(channel, &(struct message){ MESSAGE_QUERY, .body = body }) < 0)
		return;
	for (;;) {
		AUTO_MESSAGE struct message file = {};

		if (message_receive(channel, &file) < 0 || !file.n_fds)
			return;
		ret_files->fds[ret_files->n_fds++] = file.fds[--file.n_fds];
	}
}

static void kept_free(struct kept *kept)
{
	binary_free(kept->binary);
	g_free(kept);
}

/* Takes the file out of the queue. One that a download may have helped since is parsed afresh. */
static struct kept *take_kept(struct server *server, uint64_t key, uint32_t epoch)
{
	for (GList *link = server->kept.head; link; link = link->next) {
		struct kept *kept = link->data;

		if (kept->key != key)
			continue;
		g_queue_delete_link(&server->kept, link);
		if (kept->epoch == epoch || !binary_lacks_debug_file(kept->binary))
			return kept;
		kept_free(kept);
		break;
	}
	return g_memdup2(&(struct kept){ .key = key, .epoch = epoch }, sizeof(struct kept));
}

static void forget(struct server *server, GVariant *request)
{
	size_t n_keys;
	const uint64_t *keys = g_variant_get_fixed_array(request, &n_keys, sizeof(*keys));

	for (size_t i = 0; i < n_keys; i++) {
		kept_free(take_kept(server, keys[i], 0));
		g_hash_table_remove(server->jit_maps, GSIZE_TO_POINTER(keys[i]));
	}
}

static uint32_t add_text(GString *texts, const char *text)
{
	uint32_t at = texts->len;

	g_string_append_len(texts, text ?: "", text ? strnlen(text, NAMES_MAX_TEXT_BYTES) : 0);
	g_string_append_c(texts, '\0');
	return at;
}

static GVariant *name_frames(struct binary *binary, GVariant *request)
{
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct named_line));
	g_autoptr(GString) texts = g_string_new(NULL);
	struct binary_frame frame;
	size_t n_offsets;
	const uint64_t *offsets = g_variant_get_fixed_array(request, &n_offsets, sizeof(*offsets));

	for (uint32_t index = 0; index < n_offsets; index++) {
		binary_name(binary, offsets[index], &frame);
		for (size_t i = 0; i < frame.n_lines; i++) {
			struct named_line line = { frame.start, index, .line = frame.lines[i].line,
						   .start_line = frame.lines[i].start_line };

			line.function = add_text(texts, frame.lines[i].function);
			line.file = add_text(texts, frame.lines[i].file);
			g_array_append_val(lines, line);
		}
	}
	return g_variant_new(
		"(^ay@ay@a" NAMED_LINE_TYPE ")", binary_build_id(binary),
		g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, texts->str, texts->len, 1),
		g_variant_new_fixed_array(G_VARIANT_TYPE(NAMED_LINE_TYPE), lines->data, lines->len,
					  sizeof(struct named_line)));
}

static struct message get_names(struct server *server, const struct message *request)
{
	struct debug_finder finder = { ask_daemon, &server->channel };
	g_autoptr(GVariant) offsets = NULL;
	uint64_t key;
	gboolean use_dwarf;
	struct error err;
	uint32_t epoch;

	g_variant_get(request->body, "(tub@at)", &key, &epoch, &use_dwarf, &offsets);

	struct kept *kept = take_kept(server, key, epoch);

	if (!kept->binary &&
	    binary_new(request->fds[0], use_dwarf, finder, &kept->binary, &err) < 0) {
		kept_free(kept);
		return failure(&err);
	}
	kept->used_ns = clock_monotonic_ns();
	g_queue_push_head(&server->kept, kept);

	struct message reply = { MESSAGE_NAMES, .body = name_frames(kept->binary, offsets) };

	binary_release_pages(kept->binary);
	return reply;
}

static struct message get_jit_names(struct server *server, const struct message *request)
{
	struct message reply = { .kind = MESSAGE_JIT_NAMES };
	struct error err;

	return jit_maps_name(server->jit_maps, request, &reply.body, &err) < 0 ? failure(&err) :
										 reply;
}

static struct message answer(struct server *server, const struct message *request)
{
	switch (request->kind) {
	case MESSAGE_GET_TABLE:
		return get_table(request);
	case MESSAGE_GET_INTERPRETER:
		return get_interpreter(request);
	case MESSAGE_GET_FUNCTIONS:
		return get_functions(request);
	case MESSAGE_GET_JIT_NAMES:
		return get_jit_names(server, request);
	default:
		return get_names(server, request);
	}
}

static bool keeps_too_much(struct server *server, bool weigh)
{
	const struct kept *oldest = g_queue_peek_tail(&server->kept);
	int64_t age_ns = clock_monotonic_ns() - oldest->used_ns;
	bool busy = age_ns < server->idle_limit_ns / 2;
	struct mallinfo2 heap = weigh ? mallinfo2() : (struct mallinfo2){};

	return server->kept.length > KEPT_MAX_FILES || age_ns > server->idle_limit_ns ||
	       heap.uordblks + heap.hblkhd > (busy ? BUSY_MAX_BYTES : KEPT_MAX_BYTES);
}

/* Going through the heap costs more than a few names do, and it cannot grow without work. */
static void tidy(struct server *server)
{
	bool weigh = clock() - server->weighed > WEIGH_AFTER_CLOCKS;

	while (server->kept.length > 0 && keeps_too_much(server, weigh))
		kept_free(g_queue_pop_tail(&server->kept));
	if (weigh) {
		malloc_trim(0);
		server->weighed = clock();
	}
}

static bool await_request(struct server *server, struct message *ret)
{
	struct pollfd daemon = { .fd = server->channel.socket, .events = POLLIN };

	/* A hangup also covers a daemon that died before the sandbox asked to die with it. */
	return TEMP_FAILURE_RETRY(poll(&daemon, 1, server->idle_limit_ns / NS_PER_MS)) > 0 &&
	       daemon.revents == POLLIN && message_receive(&server->channel, ret) == 0;
}

static void parse_files(struct server *server)
{
	struct error err;
	bool confined = sandbox_enter(&err) == 0;

	for (;;) {
		AUTO_MESSAGE struct message request = {};

		if (!await_request(server, &request))
			return;
		if (request.kind == MESSAGE_FORGET) {
			forget(server, request.body);
			tidy(server);
			continue;
		}

		struct message reply = confined ? answer(server, &request) : failure(&err);

		/* Closing can hang, and must then do so in the call that brought the file. */
		message_clear(&request);
		if (message_send(&server->channel, &reply) < 0)
			return;
		tidy(server);
	}
}

int worker_main(void)
{
	struct server server = { .channel = { STDIN_FILENO, -1, INT64_MAX } };
	AUTO_MESSAGE struct message job = {};

	if (message_receive(&server.channel, &job) < 0) {
		fputs("cpulens worker: only the daemon runs this command\n", stderr);
		return EXIT_FAILURE;
	}

	prctl(PR_SET_NAME, "cpulens-worker");
	/* A fixed threshold keeps large blocks out of the heap, so that freeing returns them. */
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
	if (job.kind == MESSAGE_DOWNLOAD) {
		download_serve(&server.channel, &job);
	} else {
		server.idle_limit_ns = g_variant_get_uint32(job.body) * NS_PER_MS;
		server.jit_maps = jit_maps_new();
		parse_files(&server);
	}
	/* Exit handlers, such as LeakSanitizer's, need more than the sandbox allows. */
	_exit(EXIT_SUCCESS);
}
