/* Runs the worker's parser in this process, since LeakSanitizer cannot run inside the sandbox. */
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <fcntl.h>

#include "exporter/base/path_fd.h"
#include "exporter/symbolize/binary.h"

static void find_on_host(void *path, const struct debug_query *query, struct message *ret_files)
{
	AUTO_MESSAGE struct message found = {};

	if (!query->remote)
		debug_files_open(query, &(struct worker_file){ .root_fd = -1, .path = path },
				 "/usr/lib/debug", &found);
	for (size_t i = 0; i < found.n_fds; i++)
		ret_files->fds[ret_files->n_fds++] = path_fd_reopen(found.fds[i]);
}

UNIT_TEST(naming_all_of_libc_leaves_nothing_behind)
{
	AUTO(binary_free) struct binary *binary = NULL;
	size_t n_inlined = 0, n_stubs = 0;
	struct binary_frame frame;
	struct error err;
	Dl_info libc;

	assert_true(dladdr(getppid, &libc));

	AUTO_CLOSE int fd = open(libc.dli_fname, O_RDONLY);
	struct debug_finder finder = { find_on_host, (void *)libc.dli_fname };
	off_t size_bytes = lseek(fd, 0, SEEK_END);

	assert_int_equal(binary_new(fd, true, finder, &binary, &err), 0);
	for (off_t offset = 0; offset < size_bytes; offset += 256) {
		binary_symbolize(binary, offset, &frame);
		n_inlined += frame.n_lines > 1;
		n_stubs += g_str_has_suffix(frame.lines[0].function ?: "", "@plt");
	}
	assert_false(binary_lacks_debug_file(binary));
	assert_true(n_inlined > 100);
	assert_true(n_stubs > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(naming_all_of_libc_leaves_nothing_behind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
