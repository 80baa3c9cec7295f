#include "exporter/stacks/process_reader.h"

#include <fcntl.h>

#include "exporter/runtimes/procfs.h"
#include "exporter/runtimes/runtime.h"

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

struct listing {
	struct job job;
	int procfs_fd;
	struct process_ref ref;
	struct jit_layout layout;
	GHashTable *threads;
};

static void listing_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	struct listing *listing = (struct listing *)job;
	AUTO_CLOSE int fd = procfs_open_process(listing->procfs_fd, &listing->ref);
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct runtime_thread));

	if (fd < 0)
		return;
	runtimes_list_threads(fd, &listing->layout, found);

	g_autoptr(GHashTable) outer =
		listing->ref.inner_pid == listing->ref.pid ? NULL : procfs_outer_tids(fd);

	for (guint i = 0; i < found->len; i++) {
		const struct runtime_thread *thread =
			&g_array_index(found, struct runtime_thread, i);
		gpointer tid = GUINT_TO_POINTER(thread->tid);

		g_hash_table_insert(listing->threads, outer ? g_hash_table_lookup(outer, tid) : tid,
				    g_memdup2(thread, sizeof(*thread)));
	}
}

static void listing_finish(struct job *job)
{
	g_hash_table_unref(((struct listing *)job)->threads);
	g_free(job);
}

GHashTable *process_reader_list_threads(struct process_reader *reader,
					const struct process_ref *ref,
					const struct jit_layout *layout)
{
	struct listing *listing = g_new(struct listing, 1);

	*listing = (struct listing){ { listing_run, listing_finish, .cgroup_id = ref->cgroup_id },
				     reader->procfs_fd,
				     *ref,
				     *layout,
				     g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	if (!call(reader, &listing->job))
		return NULL;

	GHashTable *threads = listing->threads;

	g_free(listing);
	return threads;
}

struct line_listing {
	struct job job;
	int procfs_fd;
	struct process_ref ref;
	struct jit_layout layout;
	struct script_ref script;
	GArray *lines;
};

static void line_listing_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	struct line_listing *listing = (struct line_listing *)job;
	AUTO_CLOSE int fd = procfs_open_process(listing->procfs_fd, &listing->ref);

	if (fd >= 0)
		listing->lines = runtimes_list_lines(fd, &listing->layout, &listing->script);
}

static void line_listing_finish(struct job *job)
{
	g_clear_pointer(&((struct line_listing *)job)->lines, g_array_unref);
	g_free(job);
}

bool process_reader_list_lines(struct process_reader *reader, const struct process_ref *ref,
			       const struct jit_layout *layout, const struct script_ref *script,
			       GArray **ret)
{
	struct line_listing *listing = g_new(struct line_listing, 1);

	*listing = (struct line_listing){ { line_listing_run, line_listing_finish,
					    .cgroup_id = ref->cgroup_id },
					  reader->procfs_fd,
					  *ref,
					  *layout,
					  .script = *script };
	if (!call(reader, &listing->job))
		return false;
	*ret = listing->lines;
	g_free(listing);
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
