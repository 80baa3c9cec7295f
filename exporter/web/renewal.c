#include "exporter/web/renewal.h"

#include <errno.h>

#include "exporter/base/log.h"
#include "exporter/web/file_set.h"

struct renewal {
	char *path;
	GMutex lock;
	GHashTable *files; /* as of the last attempt, good or not */
	struct web_settings *settings;
};

DEFINE_AUTO(struct renewal, renewal_free)

int renewal_new(const char *path, struct renewal **ret, struct error *err)
{
	AUTO(renewal_free) struct renewal *renewal = g_new0(struct renewal, 1);

	renewal->path = g_strdup(path);
	renewal->files = file_set_new();
	g_mutex_init(&renewal->lock);

	int r = web_settings_load(path, renewal->files, &renewal->settings, err);

	if (r == 0)
		*ret = g_steal_pointer(&renewal);
	return r;
}

void renewal_free(struct renewal *renewal)
{
	if (!renewal)
		return;
	web_settings_unref(renewal->settings);
	g_hash_table_unref(renewal->files);
	g_mutex_clear(&renewal->lock);
	g_free(renewal->path);
	g_free(renewal);
}

/* A half-written file is often valid but less strict, so a reload may never weaken the checks. */
static const char *forbidden_change(const struct web_settings *old, const struct web_settings *new)
{
	if (!old->tls != !new->tls)
		return old->tls ? "turn TLS off" : "turn TLS on";
	if (old->users->len && !new->users->len)
		return "remove the last user";
	if (!old->tls)
		return NULL;
	if (new->tls->client_check < old->tls->client_check ||
	    tls_requires_certificate(new->tls) < tls_requires_certificate(old->tls))
		return "weaken client_auth_type";
	if (old->tls->allowed_names->len && !new->tls->allowed_names->len)
		return "remove client_allowed_sans";
	return NULL;
}

static int renew(struct renewal *renewal, struct error *err)
{
	AUTO(web_settings_unref) struct web_settings *settings = NULL;

	g_hash_table_remove_all(renewal->files);

	int r = web_settings_load(renewal->path, renewal->files, &settings, err);

	if (r < 0)
		return r;

	const char *change = forbidden_change(renewal->settings, settings);

	if (change)
		return error_set(err, -EPERM, "%s: only a restart can %s", renewal->path, change);
	web_settings_unref(renewal->settings);
	renewal->settings = g_steal_pointer(&settings);
	return 0;
}

struct web_settings *renewal_current(struct renewal *renewal)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&renewal->lock);
	struct error err;

	if (file_set_changed(renewal->files)) {
		if (renew(renewal, &err) < 0)
			log_error("keeping the last good web configuration: %s", err.message);
		else
			log_info("renewed the web configuration from %s", renewal->path);
	}
	return web_settings_ref(renewal->settings);
}
