#include "exporter/stacks/file_pins.h"

#include <fcntl.h>

/* This much of the budget is kept for new pins while the old ones that made room are closing. */
#define MAX_SPARE_PINS 8

struct file_pins {
	struct file_probes *probes;
	struct process_reader *reader;
	int procfs_fd;
	uint64_t host_mount_id; /* of the host's root directory, or 0 */

	GQueue open; /* the pins that have descriptors, the oldest first */
	unsigned int n_closing, max_open;
	struct work_queue *closing;
	GQueue skipped; /* close jobs that wait for a stuck one; `n_closing` includes them */
	GArray *released;
};

struct file_pin {
	struct file_pins *pins;
	struct mapped_file mapped;
	struct task_ref user;
	uint64_t cgroup_id;
	GList link; /* its data is NULL unless the pin is in `open` */
	unsigned int n_accesses;
	bool is_released;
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
	bool has_run;
};

static void close_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	struct close_job *closing = (struct close_job *)job;

	for (int i = 0; i < DESCRIPTORS_PER_PIN; i++)
		fd_clear(&closing->fds[i]);
	closing->has_run = true;
}

/* A job is skipped when another of its cgroup is stuck, so it would probably block here too. */
static void close_finish(struct job *job)
{
	struct close_job *closing = (struct close_job *)job;

	if (!closing->has_run) {
		g_queue_push_tail(&closing->pins->skipped, job);
		return;
	}
	closing->pins->n_closing--;
	g_free(job);
}

static void finish_closes(struct file_pins *pins)
{
	if (!work_queue_finish_jobs(pins->closing))
		return;
	for (guint n = pins->skipped.length; n; n--) {
		struct job *job = g_queue_pop_head(&pins->skipped);

		if (work_queue_is_held_up(pins->closing, job->cgroup_id))
			g_queue_push_tail(&pins->skipped, job);
		else
			work_queue_push(pins->closing, job);
	}
}

void file_pins_free(struct file_pins *pins)
{
	bool is_idle = work_queue_free(pins->closing);

	/* If a close is stuck, the daemon's exit closes the rest. */
	for (GList *link = pins->skipped.head; link && is_idle; link = link->next)
		close_run(link->data, NULL);
	g_queue_clear_full(&pins->skipped, g_free);
	g_clear_pointer(&pins->released, g_array_unref);
	g_free(pins);
}

GArray *file_pins_take_released(struct file_pins *pins)
{
	finish_closes(pins);
	return g_steal_pointer(&pins->released);
}

static void close_later(struct file_pin *pin)
{
	if (!pin->link.data)
		return;

	struct close_job *job = g_new(struct close_job, 1);

	*job = (struct close_job){
		.job = { close_run, close_finish, .cgroup_id = pin->cgroup_id },
		.pins = pin->pins,
		.fds = { g_steal_fd(&pin->mapped.mapped_fd), g_steal_fd(&pin->mapped.root_fd) },
	};
	leave_queue(pin);
	pin->pins->n_closing++;
	work_queue_push(pin->pins->closing, &job->job);
}

static void release_if_due(struct file_pin *pin)
{
	struct file_pins *pins = pin->pins;

	if (!pin->is_released || pin->n_accesses)
		return;
	close_later(pin);
	if (!pins->released)
		pins->released = g_array_new(false, false, sizeof(uint64_t));
	g_array_append_val(pins->released, pin->mapped.mapping.code.key);
}

static unsigned int pins_in_use(const struct file_pins *pins)
{
	return pins->open.length + pins->n_closing;
}

/* A new process is the likeliest to exit soon, so the oldest pin gives up its descriptors. */
static bool make_room(struct file_pins *pins, uint64_t cgroup_id)
{
	/* A cgroup whose descriptors cannot be closed would use up the budget. */
	if (work_queue_is_held_up(pins->closing, cgroup_id))
		return false;
	finish_closes(pins);
	if (pins_in_use(pins) + MIN(pins->max_open / 4, MAX_SPARE_PINS) < pins->max_open)
		return true;

	pins->probes->count_limit(pins->probes, LIMIT_DESCRIPTORS);
	for (GList *link = pins->open.head; link; link = link->next) {
		struct file_pin *pin = link->data;

		if (!pin->n_accesses) {
			close_later(pin);
			break;
		}
	}
	return pins_in_use(pins) < pins->max_open;
}

struct file_pin *file_pin_new(struct file_pins *pins, const struct mapping *mapping,
			      const struct thread_state *user)
{
	struct file_pin *pin = g_rc_box_new0(struct file_pin);

	pin->pins = pins;
	pin->mapped = mapped_file_of(pins->procfs_fd, mapping, user);
	pin->user = user->task;
	pin->cgroup_id = user->process.cgroup_id;
	if (mapping->code.key != VDSO_KEY && make_room(pins, pin->cgroup_id) &&
	    process_reader_pin_file(pins->reader, pin->cgroup_id, &pin->mapped)) {
		pin->link.data = pin;
		g_queue_push_tail_link(&pins->open, &pin->link);
	}
	return pin;
}

void file_pin_release(struct file_pin *pin)
{
	if (pin->is_released)
		return;
	pin->is_released = true;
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
	struct mapped_file *kept = &old->mapped;
	const struct mapped_file *offered = &next->mapped;

	/*
	 * If the new user has exited already, the old pin is better as long as it has the file
	 * open.
	 */
	if (old->is_released || kept->mapped_fd < 0 ||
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
	const struct mapped_file *mapped = &pin->mapped;
	uint64_t host_id = pin->pins->host_mount_id;

	return host_id && mapped->mount_id == host_id && mapped->root_mount_id == host_id &&
	       file_is_linked(mapped->mapped_fd);
}

bool file_pin_is_harmless(const struct file_pin *pin)
{
	const struct unwind_code *code = &pin->mapped.mapping.code;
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
	return &pin->mapped.mapping;
}

void file_access_begin(struct file_access *access, struct file_pin *pin, const char *path)
{
	*access = (struct file_access){
		.pin = g_rc_box_acquire(pin),
		.mapped = pin->mapped,
		.file = { pin->mapped.mapping.code.key, .fd = -1, .root_fd = -1, .path = path },
	};
	pin->n_accesses++;
}

int file_access_open(struct file_access *access)
{
	struct mapped_file mapped = access->mapped;
	bool borrowed = mapped.mapped_fd >= 0 || mapped.root_fd >= 0;

	if (!borrowed)
		mapped_file_pin(&mapped);

	int fd = mapped_file_open(&mapped);

	access->file.fd = MAX(fd, -1);
	access->file.root_fd = mapped.root_fd;
	if (!borrowed)
		fd_clear(&mapped.mapped_fd);
	return MIN(fd, 0);
}

void file_access_close(struct file_access *access)
{
	if (access->mapped.root_fd < 0)
		fd_clear(&access->file.root_fd);

	/*
	 * The file had to be found by its path, and may be deleted next, so the pin will keep it.
	 */
	if (access->mapped.root_fd >= 0 && access->mapped.mapped_fd < 0)
		access->mount_id = file_mount_id(access->file.fd);
	else
		fd_clear(&access->file.fd);
}

void file_access_end(struct file_access *access)
{
	struct file_pin *pin = access->pin;

	if (access->file.fd >= 0 && pin->mapped.mapped_fd < 0) {
		pin->mapped.mapped_fd = g_steal_fd(&access->file.fd);
		pin->mapped.mount_id = access->mount_id;
	}
	fd_clear(&access->file.fd);
	pin->n_accesses--;
	release_if_due(pin);
	g_rc_box_release(pin);
}
