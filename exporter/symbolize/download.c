#include "exporter/symbolize/download.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "exporter/base/library.h"

/* It is loaded only here, since it brings in libcurl and some thirty more. */
#define LIBRARY "libdebuginfod.so.1"

static int should_stop(debuginfod_client *client G_GNUC_UNUSED, long done G_GNUC_UNUSED,
		       long total G_GNUC_UNUSED)
{
	return message_wait(&(struct channel){ STDIN_FILENO, -1, 0 }) != -ETIMEDOUT;
}

static int fetch(void *library, const char *urls, const char *build_id, const char *directory)
{
	g_autofree char *max_bytes = g_strdup_printf("%d", DOWNLOAD_MAX_BYTES);

	/* The library reads its settings only from the environment. */
	g_setenv("DEBUGINFOD_URLS", urls, true);
	g_setenv("DEBUGINFOD_CACHE_PATH", directory, true);
	g_setenv("DEBUGINFOD_MAXSIZE", max_bytes, true);
	g_setenv("DEBUGINFOD_MAXTIME", G_STRINGIFY(DOWNLOAD_MAX_SECONDS), true);
	g_setenv("DEBUGINFOD_RETRY_LIMIT", "0", true);

	/* The library checks MAXSIZE only against the size that the server announces. */
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ DOWNLOAD_MAX_BYTES, DOWNLOAD_MAX_BYTES });

	debuginfod_client *client = LIBRARY_FUNCTION(library, debuginfod_begin)();

	if (!client)
		return -ENOMEM;
	LIBRARY_FUNCTION(library, debuginfod_set_progressfn)(client, should_stop);

	int fd = LIBRARY_FUNCTION(library, debuginfod_find_debuginfo)(
		client, (const uint8_t *)build_id, 0, NULL);

	LIBRARY_FUNCTION(library, debuginfod_end)(client);
	return fd;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
			int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
	return remove(path);
}

static int handle(struct worker_request *request, GVariant **ret_reply, struct error *err)
{
	char directory[] = "/var/tmp/cpulens-XXXXXX";
	const char *urls, *build_id;
	void *library = dlopen(LIBRARY, RTLD_NOW);

	if (!library)
		return error_set(err, -ELIBACC, "%s; install libdebuginfod", dlerror());
	if (!mkdtemp(directory))
		return error_set(err, -errno, "cannot make a directory in /var/tmp: %m");

	g_variant_get(request->body, "(^&ay^&ay)", &urls, &build_id);

	int fd = fetch(library, urls, build_id, directory);

	nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	if (fd < 0 && fd != -ENOENT)
		return error_set(err, fd, "%s", g_strerror(-fd));
	request->reply_fd = fd;
	*ret_reply = g_variant_new("()");
	return 0;
}

const struct worker_method download_method = {
	.name = "download",
	.request_type = "(ayay)", /* debuginfod's URLs; a build id */
	.reply_type = "()",
	.handle = handle,
	.needs_network = true,
};
