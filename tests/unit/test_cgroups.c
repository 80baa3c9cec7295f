#include "tests/unit/unit.h"

#include <errno.h>
#include <glib.h>

#include "exporter/cgroups/identity.h"
#include "exporter/cgroups/mounts.h"
#include "exporter/cgroups/scope.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define NONE ((const char *const[]){ NULL })

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define UID "8dbc5577-d0e2-4706-8787-57d52c03ddf2"
#define HASH "8dbc5577d0e24706878757d52c03ddf2"
#define POD_SLICE "kubepods-burstable-pod8dbc5577_d0e2_4706_8787_57d52c03ddf2.slice"
#define POD "/kubepods.slice/kubepods-burstable.slice/" POD_SLICE

UNIT_TEST(subtrees_match_by_whole_components)
{
	assert_int_equal(cgroup_scope_of(NONE, NONE, "/"), CGROUP_TARGET);
	assert_int_equal(cgroup_scope_of(LIST("/a/b"), NONE, "/"), CGROUP_ANCESTOR);
	assert_int_equal(cgroup_scope_of(LIST("/a/b"), NONE, "/a"), CGROUP_ANCESTOR);
	assert_int_equal(cgroup_scope_of(LIST("/a/b"), NONE, "/a/b/c"), CGROUP_TARGET);
	assert_int_equal(cgroup_scope_of(LIST("/a/b"), NONE, "/a/bc"), CGROUP_OUTSIDE);
	assert_int_equal(cgroup_scope_of(LIST("/ab/c"), NONE, "/a"), CGROUP_OUTSIDE);
}

UNIT_TEST(the_longest_entry_wins_and_exclusion_wins_a_tie)
{
	assert_int_equal(cgroup_scope_of(NONE, LIST("/a"), "/"), CGROUP_TARGET);
	assert_int_equal(cgroup_scope_of(NONE, LIST("/a"), "/a/b"), CGROUP_OUTSIDE);
	assert_int_equal(cgroup_scope_of(NONE, LIST("/"), "/a"), CGROUP_OUTSIDE);
	assert_int_equal(cgroup_scope_of(LIST("/", "/a/b"), LIST("/a"), "/a"), CGROUP_ANCESTOR);
	assert_int_equal(cgroup_scope_of(LIST("/", "/a/b"), LIST("/a"), "/a/b"), CGROUP_TARGET);
	assert_int_equal(cgroup_scope_of(LIST("/a"), LIST("/a"), "/a"), CGROUP_OUTSIDE);
	assert_int_equal(cgroup_scope_of(LIST("/a"), LIST("/a"), "/"), CGROUP_OUTSIDE);
}

UNIT_TEST(a_tenant_is_the_outermost_pod_container_or_unit)
{
	assert_int_equal(cgroup_tenant_length(POD "/cri-" ID ".scope/a"), strlen(POD));
	assert_int_equal(cgroup_tenant_length("/docker/" ID POD), strlen("/docker/" ID));
	assert_int_equal(cgroup_tenant_length("/a.slice/b.service/" ID),
			 strlen("/a.slice/b.service"));
	assert_int_equal(cgroup_tenant_length("/a.slice/b"), 0);
	assert_int_equal(cgroup_tenant_length("/"), 0);
}

UNIT_TEST(paths_name_units_containers_and_pods)
{
	static const struct {
		const char *path, *level, *unit, *container_id, *pod_uid;
	} cases[] = {
		{ "/", "other", "", "", "" },
		{ "/system.slice", "other", "", "", "" },
		{ "/system.slice/podman.service", "unit", "podman.service", "", "" },
		{ "/system.slice/_cpu.service", "unit", "cpu.service", "", "" },
		{ "/system.slice/a.service/worker", "other", "a.service", "", "" },
		{ "/user.slice/user@1.service/app.slice/b.scope", "other", "user@1.service", "",
		  "" },
		{ "/docker/" ID, "container", "", ID, "" },
		{ "/docker/" ID "/system.slice/a.service", "other", "", ID, "" },
		{ "/docker/" ID "/docker/" OTHER_ID, "other", "", ID, "" },
		{ "/docker/0" ID, "other", "", "", "" },
		{ "/system.slice/docker-" ID ".scope", "container", "docker-" ID ".scope", ID, "" },
		{ "/libpod_parent/libpod-" ID, "container", "", ID, "" },
		{ "/libpod-" ID ".scope/container", "other", "libpod-" ID ".scope", ID, "" },
		{ "/libpod-conmon-" ID ".scope", "unit", "libpod-conmon-" ID ".scope", "", "" },
		{ "/kubepods/burstable/pod" UID, "pod", "", "", UID },
		{ "/kubepods/pod" HASH, "pod", "", "", HASH },
		{ "/kubepods/pod" UID "/" ID, "container", "", ID, UID },
		{ "/kubepods/pod" UID "/crio-" ID, "container", "", ID, UID },
		{ POD, "pod", "", "", UID },
		{ POD "/cri-containerd-" ID ".scope", "container", "cri-containerd-" ID ".scope",
		  ID, UID },
		{ POD "/crio-conmon-" ID ".scope", "other", "crio-conmon-" ID ".scope", "", UID },
		{ "/system.slice/k3s.service/" POD_SLICE ":cri-containerd:" ID, "container",
		  "k3s.service", ID, UID },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct cgroup_identity identity;

		cgroup_identity_parse(cases[i].path, &identity);
		assert_string_equal(identity.level, cases[i].level);
		assert_string_equal(identity.unit, cases[i].unit);
		assert_string_equal(identity.container_id, cases[i].container_id);
		assert_string_equal(identity.pod_uid, cases[i].pod_uid);
	}
}

#define V1(root, point, controllers) \
	"1 1 0:1 " root " " point " rw shared:1 - cgroup cgroup rw," controllers "\n"
#define V2(root, point) "1 1 0:1 " root " " point " rw - cgroup2 none rw,nsdelegate\n"

/* `expected` is "VERSION CPU CPUACCT PRESSURE", or NULL for no hierarchy. */
static void assert_mounts(const char *mountinfo, const char *flag, const char *expected)
{
	g_autofree char *procfs = g_dir_make_tmp(NULL, NULL);
	g_autofree char *self = g_build_filename(procfs, "self", NULL);
	g_autofree char *file = g_build_filename(self, "mountinfo", NULL);
	AUTO(cgroup_mounts_free) struct cgroup_mounts *mounts = NULL;
	struct error err;

	g_mkdir_with_parents(self, 0700);
	g_file_set_contents_full(file, mountinfo, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
	int r = cgroup_mounts_find(procfs, flag, &mounts, &err);

	unlink(file);
	rmdir(self);
	rmdir(procfs);
	assert_int_equal(r, expected ? 0 : -EOPNOTSUPP);
	if (!mounts)
		return;

	g_autofree char *found = g_strdup_printf("%d %s %s %s", mounts->version, mounts->cpu,
						 mounts->cpuacct ?: "-", mounts->pressure ?: "-");

	assert_string_equal(found, expected);
}

UNIT_TEST(hierarchies_are_found_in_mountinfo)
{
	assert_mounts(V2("/", "/c\\040g"), "", "2 /c g - /c g");
	assert_mounts(V1("/", "/c", "cpuacct,cpu"), "", "1 /c /c -");
	assert_mounts(V2("/", "/u") V1("/", "/a", "cpuacct") V1("/", "/c", "cpu"), "",
		      "1 /c /a /u");
	assert_mounts(V1("/", "/s", "cpuset") V2("/", "/u"), "", "2 /u - /u");
	assert_mounts(V1("/", "/s", "cpuset") "cut short\n", "", NULL);
}

UNIT_TEST(the_mount_nearest_the_true_root_is_chosen)
{
	assert_mounts(V2("/a", "/part") V2("/", "/all") V2("/", "/again"), "", "2 /all - /all");
	assert_mounts(V2("/", "/own") V2("/../..", "/host"), "", "2 /host - /host");
	assert_mounts(V2("/../..", "/hidden") V2("/", "/hidden") V2("/..", "/c"), "", "2 /c - /c");
}

UNIT_TEST(other_hierarchies_are_rooted_at_the_same_cgroup)
{
	assert_mounts(V1("/x", "/c", "cpu") V1("/", "/a", "cpuacct") V2("/y", "/u"), "",
		      "1 /c /a/x -");
	assert_mounts(V1("/", "/own", "cpuacct") V1("/..", "/c", "cpu") V1("/..", "/a", "cpuacct"),
		      "", "1 /c /a -");
}

UNIT_TEST(the_flag_chooses_among_the_mounts)
{
	const char *mountinfo = V1("/", "/c", "cpu") V1("/", "/a", "cpuacct")
		V1("/", "/usr/lib", "cpu") V2("/", "/etc");

	assert_mounts(mountinfo, "/usr/lib/", "1 /usr/lib /a /etc");
	assert_mounts(mountinfo, "/usr", "1 /usr/lib /a /etc");
	assert_mounts(mountinfo, "/etc", "2 /etc - /etc");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(subtrees_match_by_whole_components),
		cmocka_unit_test(the_longest_entry_wins_and_exclusion_wins_a_tie),
		cmocka_unit_test(a_tenant_is_the_outermost_pod_container_or_unit),
		cmocka_unit_test(paths_name_units_containers_and_pods),
		cmocka_unit_test(hierarchies_are_found_in_mountinfo),
		cmocka_unit_test(the_mount_nearest_the_true_root_is_chosen),
		cmocka_unit_test(other_hierarchies_are_rooted_at_the_same_cgroup),
		cmocka_unit_test(the_flag_chooses_among_the_mounts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
