/* What must hold of any history and any range, tried on random ones from fixed seeds. */
#include <glib/gstdio.h>

#include "exporter/cgroups/scope.h"
#include "tests/store/windows.h"
#include "tests/unit/unit.h"

#define N_WINDOWS 40
#define N_RANGES 25

static const char *const cgroups[] = { "/", "/a", "/a/b", "/ab" };
static const char *const reasons[] = { NULL, NULL, "lock", "disk" };
static const char *const types[] = { "cpu", "offcpu", "lock", "wall" };

#define PICK(random, array) ((array)[g_rand_int_range(random, 0, G_N_ELEMENTS(array))])

/* A history, and the windows that it was given. */
struct world {
	GRand *random;
	char *path;
	GAsyncQueue *kept;
	struct history *history;
	struct window *windows[N_WINDOWS];
};

/* Few names, so that stacks repeat, recurse, and are one another's callers. */
static void add_random_sample(GRand *random, struct window *window)
{
	g_autoptr(GString) folded = g_string_new("main");
	struct whose whose = { .cgroup = PICK(random, cgroups) };

	for (int depth = g_rand_int_range(random, 0, 5); depth > 0; depth--)
		g_string_append_printf(folded, ";f%d", g_rand_int_range(random, 0, 3));
	whose.reason = PICK(random, reasons);
	whose.cpu = g_rand_int_range(random, 0, 3);
	whose.pid = g_rand_int_range(random, 1, 4);

	struct sample sample = make_sample(make_stack(folded->str, whose.pid),
					   g_rand_int_range(random, 1, 1000), whose);

	sample.value = whose.reason ? g_rand_int(random) : sample.count * PERIOD_NS;
	g_array_append_val(window->samples, sample);
}

/* The windows have uneven lengths, and gaps. On disk they span hours, and so are rolled up. */
static struct world world_new(uint32_t seed, bool on_disk)
{
	struct world world = {
		.random = g_rand_new_with_seed(seed),
		.path = on_disk ? g_dir_make_tmp("cpulens-XXXXXX", NULL) : g_strdup(""),
		.kept = g_async_queue_new(),
	};
	struct history_options options = { .path = world.path,
					   .retention_ns = 30 * DAY * NS_PER_SECOND,
					   .retention_bytes = 1 << 30,
					   .on_kept = push_kept,
					   .context = world.kept };
	int64_t second = 0, unit = on_disk ? 100 : 1;

	assert_int_equal(history_new(&options, &world.history, &(struct error){}), 0);
	for (int i = 0; i < N_WINDOWS; i++) {
		int gap = g_rand_int_range(world.random, -20, 5);
		int64_t start = second + unit * MAX(gap, 0);

		second = start + unit * g_rand_int_range(world.random, 1, 5);
		world.windows[i] = make_window(start, second);
		for (int n = g_rand_int_range(world.random, 0, 40); n > 0; n--)
			add_random_sample(world.random, world.windows[i]);
		history_add(world.history, world.windows[i]);
		g_async_queue_pop(world.kept);
	}
	return world;
}

static void world_clear(struct world *world)
{
	history_free(world->history);

	g_autoptr(GDir) directory = *world->path ? g_dir_open(world->path, 0, NULL) : NULL;

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		g_autofree char *path = g_build_filename(world->path, name, NULL);

		g_remove(path);
	}
	g_rmdir(world->path);
	for (int i = 0; i < N_WINDOWS; i++)
		window_unref(world->windows[i]);
	g_async_queue_unref(world->kept);
	g_rand_free(world->random);
	g_free(world->path);
}

struct question {
	int first, last; /* windows */
	int64_t from, to;
	const char *type, *cgroup;
};

static struct question random_question(struct world *world)
{
	struct question question = { .first = g_rand_int_range(world->random, 0, N_WINDOWS) };

	question.last = g_rand_int_range(world->random, question.first, N_WINDOWS);
	question.from = world->windows[question.first]->start_ns / NS_PER_SECOND;
	question.to = world->windows[question.last]->end_ns / NS_PER_SECOND;
	question.type = PICK(world->random, types);
	question.cgroup = PICK(world->random, cgroups);
	return question;
}

/* What a sample adds to the answer in the folded format, which counts those of `cpu`. */
static int64_t share_of(const struct sample *sample, const struct question *question)
{
	const char *reason = labels_get(sample->labels, LABEL_REASON);

	if (!cgroup_path_within(labels_get(sample->labels, LABEL_CGROUP), question->cgroup))
		return 0;
	if (g_str_equal(question->type, "wall") || g_str_equal(question->type, reason))
		return sample->value;
	if (!g_str_equal(question->type, sample->type))
		return 0;
	return *reason ? sample->value : sample->count;
}

static int64_t expected_total(const struct world *world, const struct question *question,
			      const char *leaf)
{
	int64_t total = 0;

	for (int i = question->first; i <= question->last; i++) {
		for (guint j = 0; j < world->windows[i]->samples->len; j++) {
			struct sample *sample =
				&g_array_index(world->windows[i]->samples, struct sample, j);

			if (g_str_equal(sample->stack->frames[0]->lines[0].function, leaf))
				total += share_of(sample, question);
		}
	}
	return total;
}

static int64_t folded_total(const char *folded, const char *leaf)
{
	g_autofree char *end = g_strconcat(leaf, " ", NULL);
	int64_t total = 0;

	for (const char *at = folded; (at = strstr(at, end)); at++)
		total += g_ascii_strtoll(at + strlen(end), NULL, 10);
	return total;
}

static void check_totals(struct world *world, const struct question *question, const char *query)
{
	const char *const leaves[] = { "main", "f0", "f1", "f2" };
	g_autofree char *folded = ask(world->history, "%s", query);

	for (size_t i = 0; i < G_N_ELEMENTS(leaves); i++)
		if (folded_total(folded, leaves[i]) != expected_total(world, question, leaves[i]))
			fail_msg("%s has the wrong total for %s:\n%s", query, leaves[i], folded);
}

static void check_difference(struct world *world, const struct question *question,
			     const char *query)
{
	assert_answer("", world->history, "%s&base_from=" TIME "&base_to=" TIME, query,
		      question->from, question->to);
}

static void for_random_ranges(uint32_t first_seed,
			      void (*check)(struct world *, const struct question *, const char *))
{
	const char *const groupings[] = { "", "&group_by=cgroup", "&group_by=reason" };

	for (uint32_t seed = first_seed; seed < first_seed + 4; seed++) {
		struct world world = world_new(seed, seed % 2);

		for (int i = 0; i < N_RANGES; i++) {
			struct question question = random_question(&world);
			g_autofree char *query = g_strdup_printf(
				RANGE "&type=%s&cgroup=%s%s", question.from, question.to,
				question.type, question.cgroup, PICK(world.random, groupings));

			check(&world, &question, query);
		}
		world_clear(&world);
	}
}

UNIT_TEST(merging_windows_keeps_totals)
{
	for_random_ranges(0, check_totals);
}

UNIT_TEST(a_range_minus_itself_is_empty)
{
	for_random_ranges(100, check_difference);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(merging_windows_keeps_totals),
		cmocka_unit_test(a_range_minus_itself_is_empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
