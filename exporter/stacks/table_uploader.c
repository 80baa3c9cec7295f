#include "exporter/stacks/table_uploader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "exporter/base/descriptors.h"
#include "exporter/base/log.h"

/* Older kernels wait for each change even in a batch, so this also bounds a batch's time. */
#define MAX_BATCH 128

struct table_uploader {
	struct probes *probes;
	struct work_queue *queue;
	GQueue to_add;	  /* files */
	GQueue to_remove; /* keys */
	bool busy, warned;
};

struct batch {
	struct job job;
	struct table_uploader *uploader;
	int tables_fd, interpreters_fd; /* duplicates, since a stop can abandon the job */

	uint32_t n_removed, n_added;
	uint64_t removed[MAX_BATCH];
	struct file *added[MAX_BATCH];

	/* The results. */
	void *mappings[MAX_BATCH];
	int failure;
};

struct table_uploader *table_uploader_new(struct probes *probes,
					  const struct work_queue_options *queues)
{
	struct table_uploader *uploader = g_new0(struct table_uploader, 1);

	uploader->probes = probes;
	uploader->queue = work_queue_new("install", NULL, queues);
	return uploader;
}

void table_uploader_free(struct table_uploader *uploader)
{
	work_queue_free(uploader->queue);
	g_queue_clear_full(&uploader->to_add, (GDestroyNotify)file_unref);
	g_queue_clear(&uploader->to_remove);
	g_free(uploader);
}

void table_uploader_add(struct table_uploader *uploader, struct file *file)
{
	g_queue_push_tail(&uploader->to_add, file_ref(file));
}

void table_uploader_remove(struct table_uploader *uploader, uint64_t key)
{
	g_queue_push_tail(&uploader->to_remove, GSIZE_TO_POINTER(key));
}

static void forget_unused_interpreters(const struct batch *batch)
{
	uint64_t key, kept, *after = NULL;
	uint32_t table_id;

	while (bpf_map_get_next_key(batch->interpreters_fd, after, &key) == 0) {
		if (bpf_map_lookup_elem(batch->tables_fd, &key, &table_id) == 0 ||
		    bpf_map_delete_elem(batch->interpreters_fd, &key) < 0) {
			kept = key;
			after = &kept;
		}
	}
}

static int add_interpreter(const struct batch *batch, const struct file *file)
{
	int r = bpf_map_update_elem(batch->interpreters_fd, &file->key, &file->interpreter, 0);

	if (r != -E2BIG)
		return r;
	forget_unused_interpreters(batch);
	return bpf_map_update_elem(batch->interpreters_fd, &file->key, &file->interpreter, 0);
}

/* Returns a BPF array that holds the file's table, and a mapping of it. */
static int upload(const struct file *file, void **ret_mapping)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	AUTO_CLOSE int fd = bpf_map_create(
		BPF_MAP_TYPE_ARRAY, "unwind_table", sizeof(uint32_t), sizeof(union unwind_block),
		file->table_bytes / sizeof(union unwind_block), &options);

	if (fd < 0)
		return -errno;

	void *blocks = mmap(NULL, file->table_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (blocks == MAP_FAILED)
		return -errno;
	*ret_mapping = memcpy(blocks, file->table, file->table_bytes);
	return g_steal_fd(&fd);
}

/* A batch delete stops at a missing key, such as that of a table whose upload failed. */
static void remove_all(const struct batch *batch)
{
	for (uint32_t done = 0, n; done < batch->n_removed; done += n + 1) {
		n = batch->n_removed - done;
		bpf_map_delete_batch(batch->tables_fd, batch->removed + done, &n, NULL);
	}
}

static void add_all(struct batch *batch)
{
	uint64_t keys[MAX_BATCH];
	int fds[MAX_BATCH];
	uint32_t n = 0;

	for (uint32_t i = 0; i < batch->n_added; i++) {
		const struct file *file = batch->added[i];

		if (file->interpreter.runtime_id || file->interpreter.labels.runtime_id)
			batch->failure = add_interpreter(batch, file) ?: batch->failure;
		keys[n] = file->key;
		fds[n] = upload(file, &batch->mappings[i]);
		if (fds[n] < 0)
			batch->failure = fds[n];
		else
			n++;
	}
	if (n && bpf_map_update_batch(batch->tables_fd, keys, fds, &(uint32_t){ n }, NULL) < 0)
		batch->failure = -errno;
	while (n)
		close(fds[--n]);
}

static void batch_run(struct job *job, struct worker *worker G_GNUC_UNUSED)
{
	remove_all((struct batch *)job);
	add_all((struct batch *)job);
}

static void batch_finish(struct job *job)
{
	struct batch *batch = (struct batch *)job;

	for (uint32_t i = 0; i < batch->n_added; i++) {
		struct file *file = batch->added[i];

		if (batch->mappings[i])
			file_set_mapped_table(file, batch->mappings[i]);
		file_unref(file);
	}
	if (batch->failure && !batch->uploader->warned) {
		log_warn(
			"cannot put an unwind table in the kernel: %s; its samples are unwound from copies of the stack, which costs more",
			g_strerror(-batch->failure));
		batch->uploader->warned = true;
	}
	batch->uploader->busy = false;
	fd_clear(&batch->tables_fd);
	fd_clear(&batch->interpreters_fd);
	g_free(batch);
}

/* Removals come first, since an evicted file that is loaded again has the same key. */
static void fill(struct table_uploader *uploader, struct batch *batch)
{
	uint32_t max_added = descriptors_allowed(DESCRIPTORS_NEW_TABLES, MAX_BATCH);

	while (uploader->to_remove.length && batch->n_removed < MAX_BATCH)
		batch->removed[batch->n_removed++] =
			GPOINTER_TO_SIZE(g_queue_pop_head(&uploader->to_remove));

	while (!uploader->to_remove.length && uploader->to_add.length &&
	       batch->n_added < max_added) {
		struct file *file = g_queue_pop_head(&uploader->to_add);

		if (file->evicted_ns)
			file_unref(file);
		else
			batch->added[batch->n_added++] = file;
	}
}

void table_uploader_progress(struct table_uploader *uploader)
{
	work_queue_finish_jobs(uploader->queue);
	if (uploader->busy || (!uploader->to_add.length && !uploader->to_remove.length))
		return;

	struct batch *batch = g_new0(struct batch, 1);

	batch->job = (struct job){ .run = batch_run, .finish = batch_finish };
	batch->uploader = uploader;
	batch->tables_fd = fcntl(probes_map_fd(uploader->probes, "tables"), F_DUPFD_CLOEXEC, 0);
	batch->interpreters_fd =
		fcntl(probes_map_fd(uploader->probes, "interpreters"), F_DUPFD_CLOEXEC, 0);
	fill(uploader, batch);
	uploader->busy = true;
	work_queue_push(uploader->queue, &batch->job);
}
