#include "exporter/symbolize/download.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "exporter/worker/sandbox.h"

#define LIBRARY "libdebuginfod.so.1"

/* It is loaded only here, since it brings in libcurl and some thirty more libraries. */
#define CALL(library, function) ((typeof(&(function)))dlsym(library, #function))

static int should_stop(debuginfod_client *client G_GNUC_UNUSED, long done G_GNUC_UNUSED,
		       long total G_GNUC_UNUSED)
{
	return message_wait(&(struct channel){ STDIN_FILENO, -1, 0 }) != -ETIMEDOUT;
}

static int fetch(void *library, const char *urls, const char *build_id, const char *directory)
{
	g_autofree char *max_bytes = g_strdup_printf("%d", DOWNLOAD_MAX_BYTES);

	/* The library takes its settings from nowhere else. */
	g_setenv("DEBUGINFOD_URLS", urls, true);
	g_setenv("DEBUGINFOD_CACHE_PATH", directory, true);
	g_setenv("DEBUGINFOD_MAXSIZE", max_bytes, true);
	g_setenv("DEBUGINFOD_MAXTIME", G_STRINGIFY(DOWNLOAD_MAX_SECONDS), true);
	g_setenv("DEBUGINFOD_RETRY_LIMIT", "0", true);

	/* That size is checked only against what the server announces. */
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ DOWNLOAD_MAX_BYTES, DOWNLOAD_MAX_BYTES });

	debuginfod_client *client = CALL(library, debuginfod_begin)();

	if (!client)
		return -ENOMEM;
	CALL(library, debuginfod_set_progressfn)(client, should_stop);

	int fd = CALL(library, debuginfod_find_debuginfo)(client, (const uint8_t *)build_id, 0,
							  NULL);

	CALL(library, debuginfod_end)(client);
	return fd;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
			int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
	return remove(path);
}

static int download(const char *urls, const char *build_id, struct message *reply,
		    struct error *err)
{
	char directory[] = "/var/tmp/cpulens-XXXXXX";

	int r = sandbox_drop_privileges(err);
	if (r < 0)
		return r;

	void *library = dlopen(LIBRARY, RTLD_NOW);

	if (!library)
		return error_set(err, -ELIBACC, "%s; install libdebuginfod", dlerror());
	if (!mkdtemp(directory))
		return error_set(err, -errno, "cannot make a directory in /var/tmp: %m");

	int fd = fetch(library, urls, build_id, directory);

	nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	if (fd < 0 && fd != -ENOENT)
		return error_set(err, fd, "%s", g_strerror(-fd));
	if (fd >= 0)
		reply->fds[reply->n_fds++] = fd;
	return 0;
}

void download_serve(const struct channel *channel, const struct message *job)
{
	struct message reply = { .kind = MESSAGE_FILE };
	const char *urls, *build_id;
	struct error err;

	g_variant_get(job->body, "(^&ay^&ay)", &urls, &build_id);
	if (download(urls, build_id, &reply, &err) < 0)
		reply = (struct message){ MESSAGE_FAILED,
					  .body = g_variant_new_bytestring(err.message) };
	message_send(channel, &reply);
}
