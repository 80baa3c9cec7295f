/* Fitting a profile within the limits of the servers that pull it. */
#include "exporter/formats/pull.h"
#include "tests/protos/pprof.pb-c.h"
#include "tests/store/windows.h"
#include "tests/unit/gunzip.h"
#include "tests/unit/unit.h"

static void pprof_free(Pprof__Profile *pprof)
{
	pprof__profile__free_unpacked(pprof, NULL);
}

DEFINE_AUTO(Pprof__Profile, pprof_free)

/* A sample's text labels, which name its series in Pyroscope. */
static char *series_name(const Pprof__Profile *pprof, const Pprof__Sample *sample)
{
	GString *name = g_string_new(NULL);

	for (size_t i = 0; i < sample->n_labels; i++) {
		const char *text = pprof->strings[sample->labels[i]->str];

		assert_in_range(strlen(text), 0, 2048);
		if (text[0])
			g_string_append_printf(name, "%s=%s ",
					       pprof->strings[sample->labels[i]->key], text);
	}
	return g_string_free(name, false);
}

static int64_t samples_of(const Pprof__Profile *pprof, const char *series)
{
	int64_t count = 0;

	for (size_t i = 0; i < pprof->n_samples; i++) {
		g_autofree char *name = series_name(pprof, pprof->samples[i]);

		count += g_str_equal(name, series) ? pprof->samples[i]->values[0] : 0;
	}
	return count;
}

/* Checks the limits and the totals. Takes over `window`. */
static Pprof__Profile *pull_grouped(struct window *window, const char *const *group_by)
{
	AUTO(profile_free)
	struct profile *profile = profile_new(
		&(struct profile_options){ &(struct selection){ .type = cpu_type }, DETAIL_FULL,
					   group_by, .max_samples = 100000 });

	profile_add_window(profile, window);
	window_unref(window);

	g_autoptr(GBytes) zipped =
		pull_format.write(&(struct profile_answer){ .profile = profile });
	g_autoptr(GBytes) plain = gunzip(zipped, 2 << 20);
	Pprof__Profile *pprof = pprof__profile__unpack(NULL, g_bytes_get_size(plain),
						       g_bytes_get_data(plain, NULL));
	g_autoptr(GHashTable) sets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	uint64_t count = 0, value = 0;

	assert_in_range(pprof->n_samples, 1, PULL_MAX_SAMPLES);
	for (size_t i = 0; i < pprof->n_samples; i++) {
		count += pprof->samples[i]->values[0];
		value += pprof->samples[i]->values[1];
		g_hash_table_add(sets, series_name(pprof, pprof->samples[i]));
	}
	assert_in_range(g_hash_table_size(sets), 1, PULL_MAX_LABEL_SETS);
	assert_int_equal(count, profile->count);
	assert_int_equal(value, profile->value);
	assert_int_equal(pprof->duration_nanos, profile->covered_ns);
	return pprof;
}

static Pprof__Profile *pull(struct window *window)
{
	return pull_grouped(window, NULL);
}

static int64_t samples_under(const Pprof__Profile *pprof, const char *name)
{
	int64_t count = 0;

	for (size_t i = 0; i < pprof->n_samples; i++) {
		const Pprof__Sample *sample = pprof->samples[i];

		for (size_t depth = 0; depth < sample->n_location_ids; depth++) {
			const Pprof__Location *at =
				pprof->locations[sample->location_ids[depth] - 1];
			const Pprof__Function *function =
				pprof->functions[at->lines[0]->function_id - 1];

			if (g_str_equal(pprof->strings[function->name], name))
				count += sample->values[0];
		}
	}
	return count;
}

static bool says(const Pprof__Profile *pprof, const char *text)
{
	for (size_t i = 0; i < pprof->n_comments; i++)
		if (strstr(pprof->strings[pprof->comments[i]], text))
			return true;
	return false;
}

UNIT_TEST(a_small_profile_keeps_its_lines)
{
	struct window *window = make_window(0, 10);

	add_sample(window, "main;work", 3);

	AUTO(pprof_free) Pprof__Profile *pprof = pull(window);
	uint64_t leaf = pprof->samples[0]->location_ids[0];

	assert_int_equal(pprof->locations[leaf - 1]->lines[0]->line, 2);
	assert_false(says(pprof, "Too many"));
}

UNIT_TEST(addresses_are_given_up_before_functions)
{
	struct window *window = make_window(0, 10);

	for (int i = 0; i < 20000; i++)
		add_stack(window, make_stack("main;work", i), 1, (struct whose){});

	AUTO(pprof_free) Pprof__Profile *pprof = pull(window);

	assert_int_equal(samples_under(pprof, "work"), 20000);
	assert_true(says(pprof, "addresses"));
	assert_false(says(pprof, FRAME_OMITTED));
}

static void assert_light_branches_merge(int n_stacks, int name_length)
{
	struct window *window = make_window(0, 10);

	for (int i = 0; i < n_stacks; i++) {
		g_autofree char *folded =
			g_strdup_printf("main;%s;f%0*d", i % 4 ? "most" : "some", name_length, i);

		add_sample(window, folded, 1);
	}
	add_sample(window, "main;late;heavy", 5);

	AUTO(pprof_free) Pprof__Profile *pprof = pull(window);
	int64_t omitted = samples_under(pprof, FRAME_OMITTED);
	g_autofree char *note =
		g_strdup_printf(": %" G_GINT64_FORMAT " samples are under", omitted);

	assert_int_equal(samples_under(pprof, "main"), n_stacks + 5);
	assert_int_equal(samples_under(pprof, "some"), n_stacks / 4);
	assert_int_equal(samples_under(pprof, "heavy"), 5);
	assert_in_range(omitted, 1, n_stacks * 9 / 10);
	assert_true(says(pprof, note));
}

UNIT_TEST(too_many_samples_merge_under_their_callers)
{
	assert_light_branches_merge(65536, 1);
}

UNIT_TEST(too_many_bytes_merge_under_their_callers)
{
	assert_light_branches_merge(1500, 2000);
}

UNIT_TEST(pids_make_no_series)
{
	struct window *window = make_window(0, 10);

	for (int i = 1; i <= 3000; i++)
		add_sample(window, "main", 1, .pid = i);

	AUTO(pprof_free) Pprof__Profile *pprof = pull(window);

	assert_int_equal(pprof->n_samples, 3000);
}

UNIT_TEST(threads_are_given_up_before_cgroups)
{
	struct window *window = make_window(0, 10);

	for (int i = 0; i < 3000; i++) {
		g_autofree char *thread = g_strdup_printf("pool-%d", i);

		add_sample(window, "main", 1, .thread = thread);
	}

	AUTO(pprof_free) Pprof__Profile *pprof = pull(window);

	assert_int_equal(samples_of(pprof, "cgroup=/app comm=app "), 3000);
	assert_false(says(pprof, FRAME_OMITTED));
}

UNIT_TEST(the_lightest_labels_merge_and_keep_their_stacks)
{
	for (int length = 10; length < 2048; length += 2037) {
		struct window *window = make_window(0, 10);

		for (int i = 0; i < 3000; i++) {
			g_autofree char *cgroup = g_strdup_printf("/%0*d", length, i);

			add_sample(window, "main;work", 1, .cgroup = cgroup);
		}
		add_sample(window, "main;work", 5, .cgroup = "/late");

		AUTO(pprof_free) Pprof__Profile *pprof = pull(window);
		int64_t merged = samples_of(pprof, "cgroup=[omitted] comm=[omitted] ");
		g_autofree char *note =
			g_strdup_printf(": %" G_GINT64_FORMAT " samples have the cgroup", merged);

		assert_int_equal(samples_under(pprof, "work"), 3005);
		assert_int_equal(samples_of(pprof, "cgroup=/late comm=app "), 5);
		assert_in_range(merged, 2000, 2600);
		assert_true(says(pprof, note));
	}
}

UNIT_TEST(one_long_cgroup_does_not_cost_the_profile)
{
	struct window *window = make_window(0, 10);
	g_autofree char *cgroup = g_strdup_printf("/%02048d", 0);

	add_sample(window, "main", 2, .cgroup = cgroup);
	add_sample(window, "main", 1);

	AUTO(pprof_free) Pprof__Profile *pprof = pull(window);

	assert_int_equal(samples_of(pprof, "cgroup=[omitted] comm=app "), 2);
	assert_int_equal(samples_of(pprof, "cgroup=/app comm=app "), 1);
}

static struct window *window_of_threads(uint32_t count)
{
	struct window *window = make_window(0, 10);

	for (uint32_t tid = 1; tid <= count; tid++)
		add_sample(window, "main;work", tid == 77 ? 5 : 1, .tid = tid);
	return window;
}

static int count_tids(const Pprof__Profile *pprof)
{
	const Pprof__Sample *sample = pprof->samples[0];
	int count = 0;

	for (size_t i = 0; i < sample->n_labels; i++)
		count += g_str_equal(pprof->strings[sample->labels[i]->key], "tid") &&
			 sample->labels[i]->num;
	return count;
}

UNIT_TEST(tids_are_given_up_before_lines)
{
	AUTO(pprof_free) Pprof__Profile *few = pull(window_of_threads(2000));
	AUTO(pprof_free) Pprof__Profile *many = pull(window_of_threads(20000));

	assert_int_equal(few->n_samples, 2000);
	assert_int_equal(count_tids(few), 1);
	assert_int_equal(many->n_samples, 1);
	assert_int_equal(count_tids(many), 0);
	assert_int_equal(many->locations[many->samples[0]->location_ids[0] - 1]->lines[0]->line, 2);
	assert_true(says(many, "the label tid is left out"));
}

UNIT_TEST(the_heaviest_groups_keep_their_roots)
{
	AUTO(pprof_free)
	Pprof__Profile *pprof = pull_grouped(window_of_threads(20000),
					     (const char *[]){ LABEL_COMM, LABEL_TID, NULL });

	assert_int_equal(samples_under(pprof, "77"), 5);
	assert_int_equal(samples_under(pprof, "work"), 20004);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_small_profile_keeps_its_lines),
		cmocka_unit_test(addresses_are_given_up_before_functions),
		cmocka_unit_test(too_many_samples_merge_under_their_callers),
		cmocka_unit_test(too_many_bytes_merge_under_their_callers),
		cmocka_unit_test(tids_are_given_up_before_lines),
		cmocka_unit_test(the_heaviest_groups_keep_their_roots),
		cmocka_unit_test(pids_make_no_series),
		cmocka_unit_test(threads_are_given_up_before_cgroups),
		cmocka_unit_test(the_lightest_labels_merge_and_keep_their_stacks),
		cmocka_unit_test(one_long_cgroup_does_not_cost_the_profile),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
