#include "exporter/formats/call_tree.h"
#include "tests/unit/unit.h"

#define CALLERS 20
#define CALLEES 10
#define ALL_ROWS (1 + CALLERS + CALLERS * CALLEES)

static const struct selection everything;

static uint32_t add_node(struct profile *profile, uint32_t caller, const char *prefix, int number)
{
	g_autofree char *name = g_strdup_printf("%s%d", prefix, number);
	AUTO(frame_unref)
	struct frame *frame = frame_new(FRAME_KIND_NATIVE, "/bin/app", "", 0,
					&(struct frame_line){ .function = name }, 1);

	return profile_number_node(profile, caller, profile_number_frame(profile, frame));
}

/* Each stack is heavier than the one before. */
static struct profile_answer *answer_new(void)
{
	struct profile_answer *answer = g_new0(struct profile_answer, 1);
	struct profile *profile = profile_new(
		&(struct profile_options){ &everything, DETAIL_STACKS, NULL, .max_samples = 1000 });
	AUTO(labels_unref) struct labels *labels = labels_new(NULL, 0);

	for (int i = 0; i < CALLERS * CALLEES; i++) {
		uint32_t caller = add_node(profile, 0, "caller", i / CALLEES);

		profile_add(profile, profile_number_labels(profile, labels),
			    add_node(profile, caller, "callee", i), 1, i + 1, 0);
	}
	answer->profile = profile;
	return answer;
}

UNIT_TEST(test_any_limit_holds_and_loses_nothing)
{
	AUTO(profile_answer_free) struct profile_answer *answer = answer_new();

	for (uint32_t limit = 2; limit <= ALL_ROWS + 1; limit++) {
		AUTO(call_tree_free) struct call_tree *tree = call_tree_new(answer, limit);
		bool has_heaviest = false;
		int64_t in_leaves = 0;

		assert_in_range(tree->rows->len, limit - 1, limit);
		assert_int_equal(tree->pruned, limit < ALL_ROWS);
		for (guint i = 0; i < tree->rows->len; i++) {
			const struct call_row *row = &g_array_index(tree->rows, struct call_row, i);

			if (row->level == 2 || g_str_equal(row->function->name, FRAME_PRUNED))
				in_leaves += row->self.value;
			else
				assert_int_equal(row->self.value, 0);
			has_heaviest |= g_str_equal(row->function->name, "callee199");
		}
		assert_int_equal(in_leaves, answer->profile->value);
		assert_true(has_heaviest || limit < 2 * CALLERS + 2);
	}
}

UNIT_TEST(test_a_frames_kind_and_not_its_mapping_gives_the_colour)
{
	static const char *const cases[][2] = {
		{ FRAME_KIND_NATIVE, "native" },
		{ FRAME_KIND_KERNEL, "kernel" },
		{ "any_runtime", "interpreted" },
		{ FRAME_KIND_MARKER, "other" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		AUTO(frame_unref)
		struct frame *frame = frame_new(cases[i][0], "[kernel.kallsyms]", "", 0,
						&(struct frame_line){ .function = "f" }, 1);

		assert_string_equal(code_kind_name(code_kind_of(frame)), cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_any_limit_holds_and_loses_nothing),
		cmocka_unit_test(test_a_frames_kind_and_not_its_mapping_gives_the_colour),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
