#include "exporter/stacks/holds.h"

#include <fcntl.h>

#include "exporter/base/descriptors.h"
#include "exporter/worker/work_queue.h"

/* The file and its user's root directory. */
#define DESCRIPTORS_PER_HOLD 2

struct holds {
	struct probes *probes;
	struct process_reader *reader;
	int procfs_fd;
	uint64_t host_mount_id; /* of the host's root directory, or 0 */

	GQueue open; /* the holds that have descriptors, the oldest first */
	unsigned int n_closing, max_open;
	struct work_queue *closing;
	GArray *released;
};

struct hold {
	struct holds *holds;
	struct file_source source;
	struct task_ref user;
	uint64_t cgroup_id;
	GList link; /* its data is NULL unless the hold is in `open` */
	unsigned int n_uses;
	bool dropped;
};

struct holds *holds_new(struct probes *probes, struct process_reader *reader, int procfs_fd,
			int wake_fd)
{
	AUTO_CLOSE int root_fd = openat(procfs_fd, "1/root", O_PATH | O_CLOEXEC);
	struct holds *holds = g_new(struct holds, 1);

	*holds = (struct holds){
		.probes = probes,
		.reader = reader,
		.procfs_fd = procfs_fd,
		.host_mount_id = file_mount_id(root_fd),
		.max_open = descriptors_allowed(DESCRIPTORS_MAPPED_FILES,
						DESCRIPTORS_PER_HOLD * MAX_FILES) /
			    DESCRIPTORS_PER_HOLD,
		.closing = work_queue_new("close", NULL, wake_fd),
	};
	return holds;
}

void holds_free(struct holds *holds)
{
	work_queue_free(holds->closing);
	g_clear_pointer(&holds->released, g_array_unref);
	g_free(holds);
}

GArray *holds_take_released(struct holds *holds)
{
	work_queue_finish_jobs(holds->closing);
	return g_steal_pointer(&holds->released);
}

static void leave_queue(struct hold *hold)
{
	g_queue_unlink(&hold->holds->open, &hold->link);
	hold->link.data = NULL;
}

/* The last close of a deleted file or of a detached mount can wait for a disk or a server. */
struct close_job {
	struct job job;
	struct holds *holds;
	int fds[DESCRIPTORS_PER_HOLD];
};

static void close_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	for (int i = 0; i < DESCRIPTORS_PER_HOLD; i++)
		fd_clear(&((struct close_job *)job)->fds[i]);
}

static void close_finish(struct job *job)
{
	close_run(job, NULL); /* in case it was skipped */
	((struct close_job *)job)->holds->n_closing--;
	g_free(job);
}

static void close_later(struct hold *hold)
{
	if (!hold->link.data)
		return;

	struct close_job *job = g_new(struct close_job, 1);

	*job = (struct close_job){
		.job = { close_run, close_finish, .cgroup_id = hold->cgroup_id },
		.holds = hold->holds,
		.fds = { g_steal_fd(&hold->source.mapped_fd), g_steal_fd(&hold->source.root_fd) },
	};
	leave_queue(hold);
	hold->holds->n_closing++;
	work_queue_push(hold->holds->closing, &job->job);
}

static void release_if_due(struct hold *hold)
{
	struct holds *holds = hold->holds;

	if (!hold->dropped || hold->n_uses)
		return;
	close_later(hold);
	if (!holds->released)
		holds->released = g_array_new(false, false, sizeof(uint64_t));
	g_array_append_val(holds->released, hold->source.mapping.code.key);
}

/* A new user is the likeliest to be brief, so the oldest hold gives up its descriptors to it. */
static bool make_room(struct holds *holds)
{
	if (holds->open.length + holds->n_closing < holds->max_open)
		return true;

	probes_count_limit(holds->probes, LIMIT_DESCRIPTORS);
	for (GList *link = holds->open.head; link; link = link->next) {
		struct hold *hold = link->data;

		if (hold->n_uses)
			continue;
		leave_queue(hold);
		file_source_clear(&hold->source);
		return true;
	}
	return false;
}

struct hold *hold_new(struct holds *holds, const struct mapping *mapping,
		      const struct thread_state *user)
{
	struct hold *hold = g_rc_box_new0(struct hold);

	hold->holds = holds;
	hold->source = file_source_of(holds->procfs_fd, mapping, user);
	hold->user = user->task;
	hold->cgroup_id = user->process.cgroup_id;
	if (mapping->code.key != VDSO_KEY && make_room(holds) &&
	    process_reader_grab_file(holds->reader, hold->cgroup_id, &hold->source)) {
		hold->link.data = hold;
		g_queue_push_tail_link(&holds->open, &hold->link);
	}
	return hold;
}

void hold_drop(struct hold *hold)
{
	if (hold->dropped)
		return;
	hold->dropped = true;
	release_if_due(hold);
}

void hold_free(struct hold *hold)
{
	if (!hold)
		return;
	hold_drop(hold);
	g_rc_box_release(hold);
}

struct hold *hold_merge(struct hold *old, struct hold *next)
{
	struct file_source *kept = &old->source;
	const struct file_source *offered = &next->source;

	/* A user that has gone already offers less than a file that is still open. */
	if (old->dropped || kept->mapped_fd < 0 ||
	    (offered->mapped_fd >= 0 && (offered->mount_id != kept->mount_id ||
					 offered->root_mount_id != kept->root_mount_id))) {
		hold_free(old);
		return next;
	}

	if (offered->mapped_fd >= 0) {
		kept->mapping = offered->mapping;
		kept->tid = offered->tid;
		kept->parent_pid = offered->parent_pid;
		kept->elder_pid = offered->elder_pid;
		old->user = next->user;
		old->cgroup_id = next->cgroup_id;
	}
	close_later(next);
	g_rc_box_release(next);
	return old;
}

/* Nobody unmounts the host's root, so a file there can outlast its user until it is deleted. */
static bool stays_on_the_host(const struct hold *hold)
{
	const struct file_source *source = &hold->source;
	uint64_t host_id = hold->holds->host_mount_id;

	return host_id && source->mount_id == host_id && source->root_mount_id == host_id &&
	       file_is_linked(source->mapped_fd);
}

bool hold_is_harmless(const struct hold *hold)
{
	const struct unwind_code *code = &hold->source.mapping.code;
	struct mapping now;

	return code->key == VDSO_KEY || stays_on_the_host(hold) ||
	       (probes_find_mapping(hold->holds->probes, &hold->user, code->start, &now) &&
		now.code.key == code->key);
}

uint64_t hold_cgroup_id(const struct hold *hold)
{
	return hold->cgroup_id;
}

const struct mapping *hold_mapping(const struct hold *hold)
{
	return &hold->source.mapping;
}

void hold_use_begin(struct hold_use *use, struct hold *hold, const char *path)
{
	*use = (struct hold_use){
		.hold = g_rc_box_acquire(hold),
		.source = hold->source,
		.file = { hold->source.mapping.code.key, .fd = -1, .root_fd = -1, .path = path },
	};
	hold->n_uses++;
}

int hold_use_open(struct hold_use *use)
{
	struct file_source source = use->source;
	bool borrowed = source.mapped_fd >= 0 || source.root_fd >= 0;

	if (!borrowed)
		file_source_grab(&source);

	int fd = file_source_open(&source);

	use->file.fd = MAX(fd, -1);
	use->file.root_fd = source.root_fd;
	if (!borrowed)
		fd_clear(&source.mapped_fd);
	return MIN(fd, 0);
}

void hold_use_close(struct hold_use *use)
{
	if (use->source.root_fd < 0)
		fd_clear(&use->file.root_fd);

	/* A file that had to be found by its path may be deleted next, so the hold gets it. */
	if (use->source.root_fd >= 0 && use->source.mapped_fd < 0)
		use->mount_id = file_mount_id(use->file.fd);
	else
		fd_clear(&use->file.fd);
}

void hold_use_end(struct hold_use *use)
{
	struct hold *hold = use->hold;

	if (use->file.fd >= 0 && hold->source.mapped_fd < 0) {
		hold->source.mapped_fd = g_steal_fd(&use->file.fd);
		hold->source.mount_id = use->mount_id;
	}
	fd_clear(&use->file.fd);
	hold->n_uses--;
	release_if_due(hold);
	g_rc_box_release(hold);
}
