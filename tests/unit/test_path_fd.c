#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/path_fd.h"

static const char *const names[] = { "a", "b", "file", "link", "other", "..", ".", "" };

static char *random_path(GRand *random)
{
	GString *path = g_string_new(g_rand_boolean(random) ? "/" : "");

	for (int left = g_rand_int_range(random, 1, 5); left; left--)
		g_string_append_printf(path, "%s%s",
				       names[g_rand_int_range(random, 0, G_N_ELEMENTS(names))],
				       left > 1 ? "/" : "");
	return g_string_free(path, FALSE);
}

static void fill(int fd, GRand *random, int depth)
{
	g_autofree char *link = random_path(random), *other = random_path(random);

	assert_int_equal(mknodat(fd, "file", S_IFREG, 0), 0);
	assert_int_equal(symlinkat(*link ? link : "file", fd, "link"), 0);
	assert_int_equal(symlinkat(*other ? other : "../file", fd, "other"), 0);
	for (int i = 0; depth && i < 2; i++) {
		assert_int_equal(mkdirat(fd, names[i], 0700), 0);

		AUTO_CLOSE int child = openat(fd, names[i], O_PATH);

		fill(child, random, depth - 1);
	}
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
			int kind G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
	return remove(path);
}

/* 0 for all but a regular file. */
static ino_t inode_of(int fd)
{
	AUTO_CLOSE int owned = fd;
	struct stat status;

	return fstat(owned, &status) == 0 && S_ISREG(status.st_mode) ? status.st_ino : 0;
}

/* The root is itself a folder of the tree, so a walk that left it would find files too. */
UNIT_TEST(a_path_leads_where_the_kernel_would_take_it)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int found = 0;

	for (int round = 0; round < 30; round++) {
		g_autofree char *directory = g_dir_make_tmp(NULL, NULL);
		AUTO_CLOSE int top = open(directory, O_PATH);

		fill(top, random, 3);

		AUTO_CLOSE int root = openat(top, "a", O_PATH);

		for (int i = 0; i < 500; i++) {
			g_autofree char *path = random_path(random);
			struct open_how how = { .flags = O_PATH, .resolve = RESOLVE_IN_ROOT };
			int fd;

			how.resolve |= i % 4 ? 0 : RESOLVE_NO_SYMLINKS;
			do /* It gives up whenever anything on the host is renamed meanwhile. */
				fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
			while (fd < 0 && errno == EAGAIN);

			ino_t expected = inode_of(fd);

			fd = i % 4 ? path_fd_open_in_root(root, path) :
				     path_fd_open_in_root_no_symlinks(root, path);
			assert_int_equal(inode_of(fd), expected);
			found += expected != 0;
		}
		nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	}
	assert_true(found > 500);
}

UNIT_TEST(a_link_of_procfs_leads_nowhere_outside)
{
	AUTO_CLOSE int root = open("/proc", O_PATH);

	assert_true(inode_of(path_fd_open_in_root(root, "self/stat")));
	assert_int_equal(path_fd_open_in_root(root, "self/root/etc/passwd"), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_leads_where_the_kernel_would_take_it),
		cmocka_unit_test(a_link_of_procfs_leads_nowhere_outside),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
