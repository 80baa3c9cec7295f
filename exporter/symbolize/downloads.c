#include "exporter/symbolize/downloads.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/descriptors.h"
#include "exporter/base/log.h"
#include "exporter/symbolize/debug_files.h"
#include "exporter/symbolize/download.h"
#include "exporter/worker/child.h"

#define WAIT_NS (2 * NS_PER_SECOND)
#define GIVE_UP_NS ((DOWNLOAD_MAX_SECONDS + 10) * NS_PER_SECOND)
#define RETRY_NS (600 * NS_PER_SECOND)
#define CLEAN_UP_MS 2000
#define MAX_RESULTS 256
#define MAX_CACHED_BYTES (INT64_C(2) * DOWNLOAD_MAX_BYTES)

struct result {
	char build_id[2 * BUILD_ID_MAX_BYTES + 1];
	int64_t started_ns;
	int fd; /* -1 if there is no file */
	int64_t size_bytes;
};

struct downloads {
	const char *program, *urls;
	int cancel_fd;
	struct child child;
	GQueue results; /* the newest first, which is unfinished while there is a child */
	unsigned int n_cached;
	int64_t cached_bytes;
	uint32_t epoch;
	bool failing;
};

struct downloads *downloads_new(const char *program, const char *urls, int cancel_fd)
{
	struct downloads model = { .program = program, .urls = urls, .cancel_fd = cancel_fd };

	return g_memdup2(&model, sizeof(model));
}

static void evict(struct downloads *downloads, struct result *result)
{
	g_queue_remove(&downloads->results, result);
	downloads->cached_bytes -= result->size_bytes;
	downloads->n_cached -= result->fd >= 0;
	fd_clear(&result->fd);
	g_free(result);
}

void downloads_free(struct downloads *downloads)
{
	if (!downloads)
		return;
	child_stop(&downloads->child, CLEAN_UP_MS);
	while (downloads->results.head)
		evict(downloads, downloads->results.head->data);
	g_free(downloads);
}

/* A server that is down fails every download, so only the first failure in a row is a warning. */
static void report(struct downloads *downloads, const char *build_id, const char *cause)
{
	log_at(downloads->failing ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN,
	       "cannot fetch the debug file %s from debuginfod: %.200s", build_id, cause);
	downloads->failing = true;
}

static void start(struct downloads *downloads, const char *build_id)
{
	struct result *result = g_new(struct result, 1);
	struct error err;

	*result = (struct result){ .started_ns = clock_monotonic_ns(), .fd = -1 };
	g_strlcpy(result->build_id, build_id, sizeof(result->build_id));
	g_queue_push_head(&downloads->results, result);
	if (downloads->results.length > MAX_RESULTS)
		evict(downloads, g_queue_peek_tail(&downloads->results));

	if (child_start(&downloads->child, downloads->program, &err) < 0) {
		report(downloads, build_id, err.message);
		return;
	}

	struct channel channel = { downloads->child.socket, downloads->cancel_fd,
				   result->started_ns + WAIT_NS };
	GVariant *call = worker_call_body(&download_method, 0,
					  g_variant_new("(^ay^ay)", downloads->urls, build_id));

	message_send(&channel, &(struct message){ MESSAGE_CALL, .body = call });
}

static void cache_file(struct downloads *downloads, struct result *result, struct message *reply)
{
	struct stat status;

	downloads->failing = false;
	if (reply->n_fds != 1 || fstat(reply->fds[0], &status) < 0 || !S_ISREG(status.st_mode) ||
	    status.st_size > DOWNLOAD_MAX_BYTES)
		return;
	result->fd = reply->fds[--reply->n_fds];
	result->size_bytes = status.st_size;
	downloads->cached_bytes += status.st_size;
	downloads->n_cached++;
	while (downloads->cached_bytes > MAX_CACHED_BYTES ||
	       downloads->n_cached > descriptors_allowed(DESCRIPTORS_DOWNLOADS, MAX_RESULTS))
		evict(downloads, g_queue_peek_tail(&downloads->results));
}

/* Returns whether a download was running, and has ended within `wait_ns`. */
static bool finish(struct downloads *downloads, int64_t wait_ns)
{
	struct result *result = g_queue_peek_head(&downloads->results);
	int64_t now_ns = clock_monotonic_ns();
	struct channel channel = { downloads->child.socket, downloads->cancel_fd,
				   now_ns + wait_ns };
	AUTO_MESSAGE struct message reply = {};

	if (!downloads->child.reaper ||
	    (message_wait(&channel) < 0 && now_ns - result->started_ns < GIVE_UP_NS))
		return false;

	channel.deadline_ns = clock_monotonic_ns() + WAIT_NS;

	int r = message_receive(&channel, &reply);

	if (r < 0)
		report(downloads, result->build_id, g_strerror(-r));
	else if (reply.kind == MESSAGE_FAILED)
		report(downloads, result->build_id, g_variant_get_bytestring(reply.body));
	else
		cache_file(downloads, result, &reply);
	child_stop(&downloads->child, CLEAN_UP_MS);
	return true;
}

static int compare_build_id(const void *result, const void *build_id)
{
	return strcmp(((const struct result *)result)->build_id, build_id);
}

void downloads_find(struct downloads *downloads, const char *build_id, struct message *answer)
{
	if (!*downloads->urls || !build_id_is_valid(build_id))
		return;

	GList *link = g_queue_find_custom(&downloads->results, build_id, compare_build_id);
	struct result *result = link ? link->data : NULL;
	bool is_due =
		!result || (result->fd < 0 && clock_monotonic_ns() - result->started_ns > RETRY_NS);

	if (is_due && !downloads->child.reaper) {
		if (result)
			evict(downloads, result);
		start(downloads, build_id);
		finish(downloads, WAIT_NS);
		result = g_queue_peek_head(&downloads->results);
	}

	int fd = result && result->fd >= 0 ? fcntl(result->fd, F_DUPFD_CLOEXEC, 0) : -1;

	if (fd >= 0)
		answer->fds[answer->n_fds++] = fd;
}

uint32_t downloads_epoch(struct downloads *downloads)
{
	if (finish(downloads, 0))
		downloads->epoch++;
	return downloads->epoch;
}
