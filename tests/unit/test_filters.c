/* Filters, with their values as people paste them. */
#include "tests/store/windows.h"
#include "tests/unit/unit.h"

#define UID "1111aaaa-2222-3333-4444-555555555555"
#define SYSTEMD_UID "1111aaaa_2222_3333_4444_555555555555"
#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD_SLICE "kubepods-burstable-pod" SYSTEMD_UID ".slice"
#define SCOPE "cri-containerd-" ID ".scope"

static void add_both(struct window *window, const char *folded, struct whose whose)
{
	add_stack(window, make_stack(folded, 0), 1, whose);
	add_stall(window, folded, NS_PER_SECOND, "lock");

	struct event *stall = &g_array_index(window->events, struct event, window->events->len - 1);

	whose.reason = "lock";
	labels_unref(stall->labels);
	stall->labels = make_labels(whose);
}

static struct history *new_history(void)
{
	struct history_options options = { .path = "", .retention_ns = DAY * NS_PER_SECOND };
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct history *history;

	add_both(window, "pod", (struct whose){ .cgroup = "/kubepods.slice/" POD_SLICE "/" SCOPE });
	add_both(window, "db", (struct whose){ .cgroup = "/system.slice/db.service", .pid = 20 });
	add_both(window, "db2", (struct whose){ .cgroup = "/system.slice/db.old.service" });
	add_both(window, "login", (struct whose){ .cgroup = "/user.slice/session-3.scope" });
	add_both(window, "spaced", (struct whose){ .cgroup = "/ends in ", .comm = "name " });
	add_both(window, "nested", (struct whose){ .cgroup = "/sys/fs/cgroup/inner" });
	add_both(window, "long", (struct whose){ .comm = "systemd-journal" });
	add_both(window, "cut", (struct whose){ .comm = "fourteen-bytes\xc3" });
	add_both(window, "plus", (struct whose){ .comm = "g++" });
	add_both(window, "kernel", (struct whose){ .comm = "kworker/0:1" });
	add_both(window, "built@00ff00ff00ff", (struct whose){});
	assert_int_equal(history_new(&options, &history, &(struct error){}), 0);
	history_add(history, window);
	return history;
}

static guint count_stalls(struct history *history, const char *filter)
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_STALLS, time_ns(DAY));
	AUTO(event_list_free) struct event_list *list = NULL;
	g_autofree char *query = g_strdup(filter);
	struct error err;

	assert_int_equal(parse_request(request, query, &err), 0);
	assert_int_equal(
		query_stalls(&(struct query_sources){ .history = history }, request, &list, &err),
		0);
	return list->events->len;
}

UNIT_TEST(pasted_values_select_what_clean_ones_do)
{
	static const char *const cases[][2] = {
		{ "container_id=containerd://" ID, "pod" },
		{ "container_id=docker://" ID, "pod" },
		{ "container_id=cri-o://0123456789AB", "pod" },
		{ "container_id= \"containerd://" ID "\"\n", "pod" },
		{ "container_id=" SCOPE, "pod" },
		{ "pod_uid=" UID, "pod" },
		{ "pod_uid=" SYSTEMD_UID, "pod" },
		{ "pod_uid=1111AAAA222233334444555555555555", "pod" },
		{ "pod_uid=pod" UID, "pod" },
		{ "pod_uid=" POD_SLICE, "pod" },
		{ "cgroup=/sys/fs/cgroup/system.slice/db.service/", "db" },
		{ "cgroup=/sys/fs/cgroup/unified/system.slice/db.service", "db" },
		{ "cgroup=0::/system.slice/db.service\n", "db" },
		{ "cgroup=0::/system.slice/db.service (deleted)", "db" },
		{ "cgroup= //system.slice/.//db.service ", "db" },
		{ "cgroup=/ends in ", "spaced" },
		{ "cgroup=/sys/fs/cgroup/inner", "nested" },
		{ "unit=db", "db" },
		{ "unit= db.service ", "db" },
		{ "unit=db.old", "db2" },
		{ "unit=session-3", "login" },
		{ "comm=systemd-journald", "long" },
		{ "comm=/usr/lib/systemd/systemd-journald ", "long" },
		{ "comm=fourteen-bytesé", "cut" },
		{ "comm=name ", "spaced" },
		{ "comm=g++", "plus" },
		{ "comm=g  ", "plus" },
		{ "comm=[kworker/0:1]", "kernel" },
		{ "build_id=00FF00FF00FF", "built" },
		{ "build_id=0x00ff00ff", "built" },
		{ "build_id=Build ID: 00ff00ff00ff", "built" },
		{ "build_id=BuildID[sha1]=00ff00ff00ff,", "built" },
		{ "pid= 20\n", "db" },
	};
	AUTO(history_free) struct history *history = new_history();

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *expected = g_strconcat(cases[i][1], " 1\n", NULL);

		assert_answer(expected, history, "from=0&%s", cases[i][0]);
		assert_int_equal(count_stalls(history, cases[i][0]), 1);
	}
	assert_int_equal(count_stalls(history, "cgroup=/sys/fs/cgroup/"), 11);
}

UNIT_TEST(other_values_are_refused_with_the_right_spelling)
{
	static const char *const cases[][2] = {
		{ "container_id=containerd://", "a container's id in hex" },
		{ "container_id=my-container", "a container's id in hex" },
		{ "container_id=docker://sha256:" ID, "this is an image's" },
		{ "pod_uid=web-7d4b9c-x2x9z", "metadata.uid" },
		{ "pod_uid=1111aaaa", "a pod's whole UID" },
		{ "cgroup=system.slice", "such as /system.slice" },
		{ "cgroup=4:cpu,cpuacct:/a", "begins with 0::" },
		{ "cgroup=0::/../../a", "the host's /proc/PID/cgroup" },
		{ "cgroup=/kubepods*", "descendants are included" },
		{ "cgroup=  ", "has no value" },
		{ "unit=user-1000.slice", "use cgroup=/user.slice/user-1000.slice" },
		{ "unit=backup.timer", "such as backup.service" },
		{ "unit=/system.slice/db.service", "a path goes in cgroup=" },
		{ "build_id=abc/def", "readelf -n" },
	};
	AUTO(history_free) struct history *history = new_history();

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_answer_has("EINVAL", history, "from=0&%s", cases[i][0]);
		assert_answer_has(cases[i][1], history, "from=0&%s", cases[i][0]);
	}
}

UNIT_TEST(a_near_miss_selects_nothing_and_is_told)
{
	static const char *const cases[] = {
		"unit=d", "unit=db.socket", "comm=g", "build_id=00ff", "cgroup=/sys/fs/cgroups",
	};
	AUTO(history_free) struct history *history = new_history();

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_answer_has("No sample passes the filters", history, "from=0&format=top&%s",
				  cases[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pasted_values_select_what_clean_ones_do),
		cmocka_unit_test(other_values_are_refused_with_the_right_spelling),
		cmocka_unit_test(a_near_miss_selects_nothing_and_is_told),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
