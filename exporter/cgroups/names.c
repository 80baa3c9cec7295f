#include "exporter/cgroups/names.h"

#include <errno.h>
#include <glib.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/hash.h"
#include "exporter/base/log.h"
#include "exporter/cgroups/name_files.h"

#define LOOK_INTERVAL_US G_TIME_SPAN_SECOND
#define REFRESH_TIMEOUT_US (100 * G_TIME_SPAN_MILLISECOND)
#define STOP_TIMEOUT_US (2 * G_TIME_SPAN_SECOND)
/* A folder's time is coarse, and Docker writes its file a moment after making the folder. */
#define SETTLING_NS (5 * NS_PER_SECOND)
/* `docker rename` leaves the folder's time as it was. */
#define REREAD_NS (60 * NS_PER_SECOND)
#define REMEMBER_NS (2 * 3600 * NS_PER_SECOND) /* twice the longest window */

#define MAX_NAMES 16384 /* from each folder */
#define MAX_CONFIG_BYTES (4 << 20)

enum {
	FOLDER_PODS,
	FOLDER_CONTAINERS,
	FOLDER_DOCKER,
	FOLDERS,
};

struct entry {
	int64_t seen_ns;
	char *pod_namespace, *pod, *container;
};

struct folder {
	char *path;
	/* Only the thread uses these. */
	int64_t modified_ns, changed_ns, read_ns;
	bool warned;

	GHashTable *entries; /* by a pod's UID, or a container's short id */
};

struct cgroup_names {
	GThread *thread;

	GMutex lock; /* never held over I/O */
	GCond changed;
	struct folder folders[FOLDERS];
	uint64_t n_asked, n_answered;
	bool stopping, stopped;
};

static void entry_free(gpointer data)
{
	struct entry *entry = data;

	g_free(entry->pod_namespace);
	g_free(entry->pod);
	g_free(entry->container);
	g_free(entry);
}

struct cgroup_names *cgroup_names_new(const char *rootfs)
{
	static const char *const paths[] = { KUBELET_PODS, KUBELET_CONTAINERS, DOCKER_CONTAINERS };
	struct cgroup_names *names = g_new0(struct cgroup_names, 1);

	for (int i = 0; i < FOLDERS; i++) {
		names->folders[i].path = g_build_filename(rootfs, paths[i], NULL);
		names->folders[i].entries =
			g_hash_table_new_full(hash_table_text, g_str_equal, g_free, entry_free);
	}
	return names;
}

static bool read_docker_container(const char *folder, const char *id, struct cgroup_identity *ret)
{
	g_autofree char *path = g_build_filename(folder, id, DOCKER_CONFIG, NULL), *text = NULL;
	struct stat file;

	return stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
	       file.st_size <= MAX_CONFIG_BYTES && g_file_get_contents(path, &text, NULL, NULL) &&
	       name_parse_docker_config(text, ret);
}

static bool read_entry(const struct cgroup_names *names, int kind, const char *name,
		       struct cgroup_identity *ret)
{
	if (kind == FOLDER_PODS)
		return name_parse_pod_folder(name, ret);
	if (kind == FOLDER_CONTAINERS)
		return name_parse_container_log(name, ret);
	return read_docker_container(names->folders[kind].path, name, ret);
}

static char *key_of(int kind, const struct cgroup_identity *identity)
{
	return kind == FOLDER_PODS ? g_strdup(identity->pod_uid) :
				     g_strndup(identity->container_id, SHORT_ID_DIGITS);
}

static void remember(struct cgroup_names *names, int kind, const struct cgroup_identity *found)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&names->lock);
	struct folder *folder = &names->folders[kind];
	struct entry entry = { folder->read_ns, g_strdup(found->pod_namespace),
			       g_strdup(found->pod), g_strdup(found->container) };

	g_hash_table_insert(folder->entries, key_of(kind, found), g_memdup2(&entry, sizeof(entry)));
}

static gboolean is_older(gpointer key G_GNUC_UNUSED, gpointer entry, gpointer time_ns)
{
	return ((struct entry *)entry)->seen_ns < *(int64_t *)time_ns;
}

/* At the limit, the names that have gone make room. */
static void forget(struct cgroup_names *names, struct folder *folder)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&names->lock);
	bool is_full = g_hash_table_size(folder->entries) > MAX_NAMES;

	g_hash_table_foreach_remove(folder->entries, is_older,
				    &(int64_t){ folder->read_ns - (is_full ? 0 : REMEMBER_NS) });
}

static void read_folder(struct cgroup_names *names, int kind)
{
	struct folder *folder = &names->folders[kind];
	g_autoptr(GError) error = NULL;
	g_autoptr(GDir) directory = g_dir_open(folder->path, 0, &error);
	const char *name;

	if (!directory && !folder->warned)
		log_warn("some containers will have no names: %s", error->message);
	folder->warned |= !directory;
	for (int n = 0; directory && n < MAX_NAMES && (name = g_dir_read_name(directory)); n++) {
		struct cgroup_identity found = {};

		if (read_entry(names, kind, name, &found))
			remember(names, kind, &found);
	}
	forget(names, folder);
}

/* Returns whether the host has that folder. */
static bool look(struct cgroup_names *names, int kind)
{
	struct folder *folder = &names->folders[kind];
	int64_t now_ns = clock_monotonic_ns();
	struct stat status;

	if (stat(folder->path, &status) < 0)
		return false;

	int64_t modified_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;

	if (modified_ns != folder->modified_ns || !folder->read_ns)
		folder->changed_ns = now_ns;
	folder->modified_ns = modified_ns;
	if (folder->read_ns < folder->changed_ns + SETTLING_NS ||
	    now_ns - folder->read_ns >= REREAD_NS) {
		folder->read_ns = now_ns;
		read_folder(names, kind);
	}
	return true;
}

/* A short-lived pod's files can come and go within one window, so we do not wait to be asked. */
static gpointer run(gpointer data)
{
	struct cgroup_names *names = data;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&names->lock);

	while (!names->stopping) {
		uint64_t n_asked = names->n_asked;
		bool has_folders = false;

		g_mutex_unlock(&names->lock);
		for (int kind = 0; kind < FOLDERS; kind++)
			has_folders |= look(names, kind);
		g_mutex_lock(&names->lock);
		names->n_answered = n_asked;
		g_cond_broadcast(&names->changed);
		if (!names->stopping && names->n_asked == n_asked)
			g_cond_wait_until(&names->changed, &names->lock,
					  g_get_monotonic_time() +
						  (has_folders ? 1 : 60) * LOOK_INTERVAL_US);
	}
	names->stopped = true;
	g_cond_broadcast(&names->changed);
	return NULL;
}

void cgroup_names_start(struct cgroup_names *names)
{
	names->thread = g_thread_new("pod-names", run, names);
}

/* Returns false if the thread is stuck in a file system. */
static bool stop(struct cgroup_names *names)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&names->lock);
	int64_t deadline_us = g_get_monotonic_time() + STOP_TIMEOUT_US;

	names->stopping = true;
	g_cond_broadcast(&names->changed);
	while (!names->stopped && g_cond_wait_until(&names->changed, &names->lock, deadline_us))
		;
	return names->stopped;
}

void cgroup_names_free(struct cgroup_names *names)
{
	if (!names || (names->thread && !stop(names)))
		return;
	g_clear_pointer(&names->thread, g_thread_join);
	for (int i = 0; i < FOLDERS; i++) {
		g_free(names->folders[i].path);
		g_hash_table_unref(names->folders[i].entries);
	}
	g_free(names);
}

static void refresh(struct cgroup_names *names)
{
	int64_t deadline_us = g_get_monotonic_time() + REFRESH_TIMEOUT_US;
	uint64_t serial = ++names->n_asked;

	g_cond_broadcast(&names->changed);
	while (names->thread && names->n_answered < serial &&
	       g_cond_wait_until(&names->changed, &names->lock, deadline_us))
		;
}

static const struct entry *find(const struct cgroup_names *names, int kind,
				const struct cgroup_identity *identity)
{
	g_autofree char *key = key_of(kind, identity);

	return g_hash_table_lookup(names->folders[kind].entries, key);
}

void cgroup_names_fill(struct cgroup_names *names, struct cgroup_identity *identity, bool *is_fresh)
{
	if (!identity->pod_uid[0] && !identity->container_id[0])
		return;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&names->lock);

	if (!*is_fresh)
		refresh(names);
	*is_fresh = true;

	/* Docker has names of its own for a pod's containers, which nobody knows them by. */
	const struct entry *container =
		find(names, identity->pod_uid[0] ? FOLDER_CONTAINERS : FOLDER_DOCKER, identity);
	const struct entry *pod = find(names, FOLDER_PODS, identity) ?: container;

	if (container)
		g_strlcpy(identity->container, container->container, sizeof(identity->container));
	if (pod) {
		g_strlcpy(identity->pod_namespace, pod->pod_namespace,
			  sizeof(identity->pod_namespace));
		g_strlcpy(identity->pod, pod->pod, sizeof(identity->pod));
	}
}
