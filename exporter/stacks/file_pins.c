#include "exporter/stacks/file_pins.h"

#include <fcntl.h>

struct file_pins {
	struct file_probes *probes;
	struct process_reader *reader;
	int procfs_fd;
	uint64_t host_mount_id; /* of the host's root directory, or 0 */

	GQueue open; /* the holds that have descriptors, the oldest first */
	unsigned int n_closing, max_open;
	struct work_queue *closing;
	GArray *released;
};

struct file_pin {
	struct file_pins *pins;
	struct mapped_file source;
	struct task_ref user;
	uint64_t cgroup_id;
	GList link; /* its data is NULL unless the hold is in `open` */
	unsigned int n_uses;
	bool dropped;
};

struct file_pins *file_pins_new(struct file_probes *probes, struct process_reader *reader,
				int procfs_fd, unsigned int max_descriptors,
				const struct work_queue_options *queues)
{
	AUTO_CLOSE int root_fd = openat(procfs_fd, "1/root", O_PATH | O_CLOEXEC);
	struct file_pins *pins = g_new(struct file_pins, 1);

	*pins = (struct file_pins){
		.probes = probes,
		.reader = reader,
		.procfs_fd = procfs_fd,
		.host_mount_id = file_mount_id(root_fd),
		.max_open = max_descriptors / DESCRIPTORS_PER_PIN,
		.closing = work_queue_new("close", NULL, queues),
	};
	return pins;
}

void file_pins_free(struct file_pins *pins)
{
	work_queue_free(pins->closing);
	g_clear_pointer(&pins->released, g_array_unref);
	g_free(pins);
}

GArray *file_pins_take_released(struct file_pins *pins)
{
	work_queue_finish_jobs(pins->closing);
	return g_steal_pointer(&pins->released);
}

static void leave_queue(struct file_pin *pin)
{
	g_queue_unlink(&pin->pins->open, &pin->link);
	pin->link.data = NULL;
}

/* The last close of a deleted file or of a detached mount can wait for a disk or a server. */
struct close_job {
	struct job job;
	struct file_pins *pins;
	int fds[DESCRIPTORS_PER_PIN];
};

static void close_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	for (int i = 0; i < DESCRIPTORS_PER_PIN; i++)
		fd_clear(&((struct close_job *)job)->fds[i]);
}

static void close_finish(struct job *job)
{
	close_run(job, NULL); /* in case it was skipped */
	((struct close_job *)job)->pins->n_closing--;
	g_free(job);
}

static void close_later(struct file_pin *pin)
{
	if (!pin->link.data)
		return;

	struct close_job *job = g_new(struct close_job, 1);

	*job = (struct close_job){
		.job = { close_run, close_finish, .cgroup_id = pin->cgroup_id },
		.pins = pin->pins,
		.fds = { g_steal_fd(&pin->source.mapped_fd), g_steal_fd(&pin->source.root_fd) },
	};
	leave_queue(pin);
	pin->pins->n_closing++;
	work_queue_push(pin->pins->closing, &job->job);
}

static void release_if_due(struct file_pin *pin)
{
	struct file_pins *pins = pin->pins;

	if (!pin->dropped || pin->n_uses)
		return;
	close_later(pin);
	if (!pins->released)
		pins->released = g_array_new(false, false, sizeof(uint64_t));
	g_array_append_val(pins->released, pin->source.mapping.code.key);
}

/* A new user is the likeliest to be brief, so the oldest hold gives up its descriptors to it. */
static bool make_room(struct file_pins *pins)
{
	if (pins->open.length + pins->n_closing < pins->max_open)
		return true;

	pins->probes->count_limit(pins->probes, LIMIT_DESCRIPTORS);
	for (GList *link = pins->open.head; link; link = link->next) {
		struct file_pin *pin = link->data;

		if (pin->n_uses)
			continue;
		leave_queue(pin);
		mapped_file_clear(&pin->source);
		return true;
	}
	return false;
}

struct file_pin *file_pin_new(struct file_pins *pins, const struct mapping *mapping,
			      const struct thread_state *user)
{
	struct file_pin *pin = g_rc_box_new0(struct file_pin);

	pin->pins = pins;
	pin->source = mapped_file_of(pins->procfs_fd, mapping, user);
	pin->user = user->task;
	pin->cgroup_id = user->process.cgroup_id;
	if (mapping->code.key != VDSO_KEY && make_room(pins) &&
	    process_reader_pin_file(pins->reader, pin->cgroup_id, &pin->source)) {
		pin->link.data = pin;
		g_queue_push_tail_link(&pins->open, &pin->link);
	}
	return pin;
}

void file_pin_release(struct file_pin *pin)
{
	if (pin->dropped)
		return;
	pin->dropped = true;
	release_if_due(pin);
}

void file_pin_free(struct file_pin *pin)
{
	if (!pin)
		return;
	file_pin_release(pin);
	g_rc_box_release(pin);
}

struct file_pin *file_pin_merge(struct file_pin *old, struct file_pin *next)
{
	struct mapped_file *kept = &old->source;
	const struct mapped_file *offered = &next->source;

	/* A user that has gone already offers less than a file that is still open. */
	if (old->dropped || kept->mapped_fd < 0 ||
	    (offered->mapped_fd >= 0 && (offered->mount_id != kept->mount_id ||
					 offered->root_mount_id != kept->root_mount_id))) {
		file_pin_free(old);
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
static bool stays_on_the_host(const struct file_pin *pin)
{
	const struct mapped_file *source = &pin->source;
	uint64_t host_id = pin->pins->host_mount_id;

	return host_id && source->mount_id == host_id && source->root_mount_id == host_id &&
	       file_is_linked(source->mapped_fd);
}

bool file_pin_is_harmless(const struct file_pin *pin)
{
	const struct unwind_code *code = &pin->source.mapping.code;
	struct file_probes *probes = pin->pins->probes;
	struct mapping now;

	return code->key == VDSO_KEY || stays_on_the_host(pin) ||
	       (probes->find_mapping(probes, &pin->user, code->start, &now) &&
		now.code.key == code->key);
}

uint64_t file_pin_cgroup_id(const struct file_pin *pin)
{
	return pin->cgroup_id;
}

const struct mapping *file_pin_mapping(const struct file_pin *pin)
{
	return &pin->source.mapping;
}

void file_access_begin(struct file_access *use, struct file_pin *pin, const char *path)
{
	*use = (struct file_access){
		.pin = g_rc_box_acquire(pin),
		.source = pin->source,
		.file = { pin->source.mapping.code.key, .fd = -1, .root_fd = -1, .path = path },
	};
	pin->n_uses++;
}

int file_access_open(struct file_access *use)
{
	struct mapped_file source = use->source;
	bool borrowed = source.mapped_fd >= 0 || source.root_fd >= 0;

	if (!borrowed)
		mapped_file_pin(&source);

	int fd = mapped_file_open(&source);

	use->file.fd = MAX(fd, -1);
	use->file.root_fd = source.root_fd;
	if (!borrowed)
		fd_clear(&source.mapped_fd);
	return MIN(fd, 0);
}

void file_access_close(struct file_access *use)
{
	if (use->source.root_fd < 0)
		fd_clear(&use->file.root_fd);

	/* A file that had to be found by its path may be deleted next, so the hold gets it. */
	if (use->source.root_fd >= 0 && use->source.mapped_fd < 0)
		use->mount_id = file_mount_id(use->file.fd);
	else
		fd_clear(&use->file.fd);
}

void file_access_end(struct file_access *use)
{
	struct file_pin *pin = use->pin;

	if (use->file.fd >= 0 && pin->source.mapped_fd < 0) {
		pin->source.mapped_fd = g_steal_fd(&use->file.fd);
		pin->source.mount_id = use->mount_id;
	}
	fd_clear(&use->file.fd);
	pin->n_uses--;
	release_if_due(pin);
	g_rc_box_release(pin);
}
