#include "exporter/stacks/process_reader.h"

#include <fcntl.h>

struct process_reader {
	int procfs_fd;
	struct work_queue *queue;
};

struct process_reader *process_reader_new(int procfs_fd, const struct work_queue_options *queues)
{
	struct process_reader *reader = g_new(struct process_reader, 1);

	*reader = (struct process_reader){ procfs_fd,
					   work_queue_new("process-reader", NULL, queues) };
	return reader;
}

bool process_reader_free(struct process_reader *reader)
{
	bool ended = work_queue_free(reader->queue);

	g_free(reader);
	return ended;
}

static bool call(struct process_reader *reader, struct job *job)
{
	work_queue_finish_jobs(reader->queue);
	return work_queue_call(reader->queue, job);
}

struct pinning {
	struct job job;
	struct mapped_file mapped;
};

static void pinning_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	mapped_file_pin(&((struct pinning *)job)->mapped);
}

static void pinning_finish(struct job *job)
{
	mapped_file_clear(&((struct pinning *)job)->mapped);
	g_free(job);
}

bool process_reader_pin_file(struct process_reader *reader, uint64_t cgroup_id,
			     struct mapped_file *mapped)
{
	struct pinning *pinning = g_new(struct pinning, 1);

	*pinning = (struct pinning){ .job = { pinning_run, pinning_finish, .cgroup_id = cgroup_id },
				     .mapped = *mapped };
	if (!call(reader, &pinning->job))
		return false;
	*mapped = pinning->mapped;
	g_free(pinning);
	return true;
}

struct reading {
	struct job job;
	int procfs_fd;
	uint32_t tid;
	size_t n_wanted, n_read;
	struct record_copy_page pages[];
};

static void reading_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	struct reading *reading = (struct reading *)job;
	g_autofree char *path = g_strdup_printf("%u/mem", reading->tid);
	AUTO_CLOSE int fd = openat(reading->procfs_fd, path, O_RDONLY | O_CLOEXEC);

	for (struct record_copy_page *page = reading->pages;
	     reading->n_read < reading->n_wanted &&
	     pread(fd, page->bytes, COPY_PAGE_BYTES, page->address) == COPY_PAGE_BYTES;
	     page++)
		reading->n_read++;
}

static void reading_finish(struct job *job)
{
	g_free(job);
}

size_t process_reader_read_pages(struct process_reader *reader, const struct thread_state *thread,
				 uint64_t address, size_t count, GArray *pages)
{
	struct reading *reading = g_malloc(sizeof(*reading) + count * sizeof(reading->pages[0]));

	*reading = (struct reading){
		.job = { reading_run, reading_finish, .cgroup_id = thread->process.cgroup_id },
		.procfs_fd = reader->procfs_fd,
		.tid = thread->task.tid,
		.n_wanted = count,
	};
	for (size_t i = 0; i < count; i++)
		reading->pages[i].address = address + i * COPY_PAGE_BYTES;
	if (!call(reader, &reading->job))
		return 0;

	count = reading->n_read;
	g_array_append_vals(pages, reading->pages, count);
	g_free(reading);
	return count;
}
