#include <errno.h>

#include "exporter/base/instant.h"
#include "tests/store/windows.h"
#include "tests/unit/unit.h"

UNIT_TEST(times_are_read_in_every_syntax)
{
	static const struct {
		const char *text;
		int64_t after_t0_ns;
	} cases[] = {
		{ "1767225600", 0 },
		{ "1767225600.000000001", 1 },
		{ "1767225600.25", 250 * NS_PER_MS },
		{ "1767225600123", 123 * NS_PER_MS },
		{ "1767225600123.5", 123500 * NS_PER_US },
		{ "2026-01-01T00:00:00Z", 0 },
		{ "2026-01-01t00:00:01.001z", 1001 * NS_PER_MS },
		{ "2026-01-01T00:00:00.123456789Z", 123456 * NS_PER_US },
		{ "2026-01-01T02:00:00+02:00", 0 },
		{ "2026-01-01T02:00:00 02:00", 0 },
		{ "2026-01-01 02:00:00 02:00", 0 },
		{ "2025-12-31T19:00:00-05:00", 0 },
		{ "now", HOUR * NS_PER_SECOND },
		{ "now-15m", 2700 * NS_PER_SECOND },
		{ "now-1h500ms", -500 * NS_PER_MS },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		int64_t ns;

		assert_int_equal(instant_parse(cases[i].text, time_ns(HOUR), &ns), 0);
		assert_int_equal(ns - time_ns(0), cases[i].after_t0_ns);
	}
}

UNIT_TEST(malformed_times_are_refused)
{
	static const char *const cases[] = {
		"",
		"yesterday",
		"-5",
		"1e9",
		"0x10",
		"12.3.4",
		"now-",
		"now-15",
		"now 15m",
		"nowish",
		"2026-01-01",
		"2026-01-01T00:00:00",
		"2026-13-01T00:00:00Z",
		"9999-01-01T00:00:00Z",
		"99999999999",
		"1767225600000000",
		"99999999999999999999999",
	};
	int64_t ns;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		if (instant_parse(cases[i], time_ns(0), &ns) != -EINVAL)
			fail_msg("%s was accepted", cases[i]);
}

UNIT_TEST(bad_requests_name_their_cause)
{
	static const char *const cases[][2] = {
		{ "cgrop=/a", "unknown parameter \"cgrop\"" },
		{ "limit=3", "unknown parameter \"limit\"" },
		{ "pid=1&pid=2", "pid= is given twice" },
		{ "cgroup=", "cgroup= has no value" },
		{ "cgroup=a", "begins with /" },
		{ "pid=-1", "bad pid=-1" },
		{ "seconds=0", "bad seconds=0" },
		{ "seconds=601", "to 600" },
		{ "seconds=nan", "bad seconds=nan" },
		{ "seconds=1&hz=1001", "from 1 to 1000" },
		{ "hz=99", "hz= needs seconds=" },
		{ "type=alloc&pid=1&seconds=5&min_age=1", "min_age= needs type=inuse" },
		{ "type=inuse&pid=1&seconds=5&min_age=1m", "less than seconds=" },
		{ "type=inuse&pid=1&seconds=5&min_age=old", "such as 500ms" },
		{ "type=inuse&pid=1&seconds=5&max_overhead=0.5", "a whole percentage" },
		{ "seconds=5&max_overhead=50", "needs type=alloc or type=inuse" },
		{ "at=now&seconds=1", "seconds= and at= both choose the time" },
		{ "at=now&from=now-1m&to=now", "at= and from= both" },
		{ "to=now", "to= needs from=" },
		{ "from=now&to=now-1m", "from= is later than to=" },
		{ "base_to=now", "base_to= needs base_from=" },
		{ "base_from=2&base_to=1", "base_from= is later than base_to=" },
		{ "reason=nap", "runqueue, throttled" },
		{ "group_by=tenant", "cgroup, comm, thread, reason, pid" },
		{ "group_by=comm,comm", "several different ones" },
		{ "group_by=comm,", "several different ones" },
		{ "reason=busy", "for a list of stalls alone" },
		{ "idle=no", "include, exclude or only" },
		{ "tid=main", "bad tid=main" },
		{ "function=f(", "bad function=f(: expected a regular expression (missing" },
		{ "function=*alloc", "expected a regular expression (" },
		{ "function=(*LIMIT_MATCH=999999999)a", "expected a regular expression (" },
		{ "function=\xff", "256 bytes of UTF-8" },
		{ "id=rI6QjNkWggAAQwFB&idle=only", "idle= does not apply" },
		{ "id=rI6QjNkWggAAQwFB&function=f", "function= does not apply" },
		{ "format=xml", "pprof, folded, top" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		AUTO(profile_request_free)
		struct profile_request *request = profile_request_new(REQUEST_PROFILE, time_ns(0));
		g_autofree char *query = g_strdup(cases[i][0]);
		struct error err;

		assert_int_equal(parse_request(request, query, &err), -EINVAL);
		if (!strstr(err.message, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], err.message);
	}
}

/* Prometheus servers hold ids, so these very texts must keep their meaning. */
UNIT_TEST(ids_keep_their_layout)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct event stall = add_stall(window, "main", 300 * NS_PER_MS + 1, "lock");
	const struct {
		struct profile_link link;
		const char *id;
	} cases[] = {
		{ { .type = "cpu" }, "KklfEX0AAAAAAADw" },
		{ { .type = "cpu", .one_cpu = true, .cpu = 3 }, "SklfEX0AAAAAAANK" },
		{ { .type = "wall", .cgroup = "/app" }, "aklfEX0AMIPjOanX" },
		{ { .type = "offcpu", .cgroup = "/app", .own_tasks = true, .reason = "other" },
		  "iklfEX0AGoPjOako" },
		{ { .type = "cache-misses", .one_cpu = true }, "SklfEX03hAAAAAAf" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct profile_id id = profile_id_of_window(window, &cases[i].link);

		assert_string_equal(id.text, cases[i].id);
	}

	struct profile_id id = profile_id_of_stall(&stall);

	assert_string_equal(id.text, "rI6QjNkWggAAQwFB");
}

UNIT_TEST(an_id_with_one_wrong_character_means_nothing)
{
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct profile_id id =
		profile_id_of_window(window, &(struct profile_link){ .cgroup = "/a" });
	struct profile_id_meaning meaning;

	assert_int_equal(profile_id_parse(id.text, &meaning), 0);
	for (size_t i = 0; i < strlen(id.text); i++)
		for (int c = 0; c < 256; c++) {
			struct profile_id wrong = id;

			wrong.text[i] = c;
			if (c != id.text[i])
				assert_int_equal(profile_id_parse(wrong.text, &meaning), -EINVAL);
		}
}

UNIT_TEST(the_known_types_have_codes_of_their_own)
{
	static const char *const types[] = {
		"cpu",		 "offcpu",	     "lock",
		"wall",		 "faults",	     "alloc",
		"cycles",	 "instructions",     "branches",
		"branch-misses", "cache-references", "cache-misses",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
		for (size_t j = 0; j < i; j++)
			assert_int_not_equal(profile_id_type_code(types[i]),
					     profile_id_type_code(types[j]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_are_read_in_every_syntax),
		cmocka_unit_test(malformed_times_are_refused),
		cmocka_unit_test(bad_requests_name_their_cause),
		cmocka_unit_test(ids_keep_their_layout),
		cmocka_unit_test(an_id_with_one_wrong_character_means_nothing),
		cmocka_unit_test(the_known_types_have_codes_of_their_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
