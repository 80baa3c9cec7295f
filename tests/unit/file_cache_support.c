#include "tests/unit/file_cache_support.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "exporter/unwind/table.h"
#include "tests/unit/unit.h"

#define CODE_START 0x1000
#define CODE_END 0x2000

struct test_host test_host;

static bool find_mapping(struct file_probes *probes G_GNUC_UNUSED, const struct task_ref *task,
			 uint64_t address, struct mapping *ret)
{
	const struct test_process *process = &test_host.processes[task->tid];

	*ret = process->file->mapping;
	return !process->has_exited && address == CODE_START;
}

static void request_user(struct file_probes *probes G_GNUC_UNUSED, uint64_t key, uint64_t except)
{
	test_host.files[key].wants_user = true;
	test_host.files[key].except_cgroup_id = except;
}

static void cancel_request(struct file_probes *probes G_GNUC_UNUSED, uint64_t key)
{
	test_host.files[key].wants_user = false;
}

static void add_table(struct file_probes *probes G_GNUC_UNUSED, struct file *file)
{
	assert_false(test_host.files[file->key].has_table);
	test_host.files[file->key].has_table = true;
}

static void remove_table(struct file_probes *probes G_GNUC_UNUSED, uint64_t key)
{
	assert_true(test_host.files[key].has_table);
	test_host.files[key].has_table = false;
}

static void count_limit(struct file_probes *probes G_GNUC_UNUSED, enum limit limit)
{
	test_host.limits_reached[limit]++;
}

static void load(const struct worker_file *opened, struct worker *worker G_GNUC_UNUSED,
		 struct file_load *ret)
{
	struct test_file *file = &test_host.files[opened->key];

	gate_open(&file->load_begun);
	if (file->blocks)
		gate_wait(&file->load_may_end);
	file->loads++;
	ret->result = file->load_result;
	if (ret->result == 0 && file->table_bytes)
		ret->table = g_bytes_new_take(g_malloc0(file->table_bytes), file->table_bytes);
	else if (ret->result == 0)
		ret->table = unwind_table_empty();
}

static void link_in_proc(unsigned int pid, const char *name, const char *target)
{
	g_autofree char *path = g_strdup_printf("%s/%u/%s", test_host.directory, pid, name);
	g_autofree char *parent = g_path_get_dirname(path);

	assert_int_equal(g_mkdir_with_parents(parent, 0700), 0);
	assert_int_equal(symlink(target, path), 0);
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
			int type G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
	return remove(path);
}

static void remove_tree(const char *path)
{
	assert_int_equal(nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

void test_host_start(bool shares_root)
{
	test_host = (struct test_host){
		.probes = { find_mapping, request_user, cancel_request, add_table, remove_table,
			    count_limit },
		.directory = g_dir_make_tmp("cpulens-files-XXXXXX", NULL),
		.last_key = VDSO_KEY,
		.last_pid = 1,
		.queues = test_queue_options(),
	};
	if (shares_root)
		link_in_proc(1, "root", test_host.directory);
	test_host.procfs_fd = open(test_host.directory, O_PATH | O_CLOEXEC);
	test_host.reader = process_reader_new(test_host.procfs_fd, &test_host.queues);
	test_host.pins =
		file_pins_new(&test_host.probes, test_host.reader, test_host.procfs_fd,
			      (TEST_MAX_PINS + 1) * DESCRIPTORS_PER_PIN, &test_host.queues);
	test_host.cache = file_cache_new(&(struct file_cache_options){
		.probes = &test_host.probes,
		.pins = test_host.pins,
		.queues = &test_host.queues,
		.load = load,
		.max_files = TEST_MAX_FILES,
		.max_table_bytes = TEST_MAX_TABLE_BYTES,
	});
}

void test_host_stop(void)
{
	assert_true(file_cache_stop(test_host.cache));
	file_cache_free(test_host.cache);
	file_pins_free(test_host.pins);
	assert_true(process_reader_free(test_host.reader));
	for (unsigned int key = VDSO_KEY + 1; key <= test_host.last_key; key++)
		assert_false(test_file_is_open(&test_host.files[key]));
	close(test_host.procfs_fd);
	close(test_host.queues.wake_fd);
	remove_tree(test_host.directory);
	g_free(test_host.directory);
}

struct test_file *test_file_new(void)
{
	struct test_file *file = &test_host.files[++test_host.last_key];
	struct mapping *mapping = &file->mapping;
	struct stat status;

	g_snprintf(mapping->path, sizeof(mapping->path), "%s/lib%u.so", test_host.directory,
		   test_host.last_key);
	assert_true(g_file_set_contents_full(mapping->path, "code", -1, 0, 0600, NULL));
	assert_int_equal(stat(mapping->path, &status), 0);
	mapping->code = (struct unwind_code){ CODE_START, CODE_END, .key = test_host.last_key };
	mapping->device = major(status.st_dev) << 20 | minor(status.st_dev);
	mapping->inode = status.st_ino;
	mapping->size_bytes = status.st_size;
	mapping->modified_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
	return file;
}

void test_file_delete(const struct test_file *file)
{
	assert_int_equal(unlink(file->mapping.path), 0);
}

bool test_file_is_open(const struct test_file *file)
{
	g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
	const char *name;

	while ((name = g_dir_read_name(descriptors))) {
		g_autofree char *link = g_build_filename("/proc/self/fd", name, NULL);
		g_autofree char *target = g_file_read_link(link, NULL);

		if (target && strstr(target, file->mapping.path + strlen(g_get_tmp_dir())))
			return true;
	}
	return false;
}

struct test_process *test_process_new(struct test_file *file, uint64_t cgroup_id)
{
	unsigned int pid = ++test_host.last_pid;

	test_host.processes[pid] = (struct test_process){
		.thread = { .task.tid = pid, .process.cgroup_id = cgroup_id },
		.file = file,
	};
	link_in_proc(pid, "root", test_host.directory);
	link_in_proc(pid, "map_files/1000-2000", file->mapping.path);
	return &test_host.processes[pid];
}

void test_process_exit(struct test_process *process)
{
	g_autofree char *path =
		g_strdup_printf("%s/%u", test_host.directory, process->thread.task.tid);

	process->has_exited = true;
	remove_tree(path);
}
