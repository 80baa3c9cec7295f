#include "tests/unit/unit.h"

#include "exporter/model/sample.h"

static struct stack *stack_of(const char *kind, const char *leaf, const char *root)
{
	struct frame *frames[] = {
		frame_new(kind, "/bin/x", "", 0, &(struct frame_line){ .function = leaf }, 1),
		frame_new(kind, "/bin/x", "", 0, &(struct frame_line){ .function = root }, 1),
	};

	return stack_new(frames, 2);
}

UNIT_TEST(stacks_compare_by_content)
{
	AUTO(stack_unref) struct stack *one = stack_of(FRAME_KIND_NATIVE, "a", "b");
	AUTO(stack_unref) struct stack *same = stack_of(FRAME_KIND_NATIVE, "a", "b");
	AUTO(stack_unref) struct stack *reversed = stack_of(FRAME_KIND_NATIVE, "b", "a");
	AUTO(stack_unref) struct stack *other_kind = stack_of("python", "a", "b");

	assert_true(stack_equal(one, same));
	assert_int_equal(stack_hash(one), stack_hash(same));
	assert_false(stack_equal(one, reversed));
	assert_false(stack_equal(one, other_kind));
}

UNIT_TEST(a_name_cut_inside_a_character_is_mended)
{
	AUTO(labels_unref) struct labels *labels = LABELS_NEW({ LABEL_THREAD, "caf\xc3" });

	assert_string_equal(labels_get(labels, LABEL_THREAD), "caf\xef\xbf\xbd");
	assert_string_equal(labels_get(labels, LABEL_CGROUP), "");
}

UNIT_TEST(labels_are_a_set_whatever_their_order)
{
	AUTO(labels_unref)
	struct labels *tidy = LABELS_NEW({ LABEL_CGROUP, "/a" }, { LABEL_PID, "7" },
					 { "app", "shop" }, { "zone", "b" });
	AUTO(labels_unref)
	struct labels *messy =
		LABELS_NEW({ "zone", "b" }, { LABEL_PID, "7" }, { "empty", "" }, { "app", "shop" },
			   { LABEL_COMM, NULL }, { "zone", "later" }, { LABEL_CGROUP, "/a" });
	AUTO(labels_unref)
	struct labels *swapped = LABELS_NEW({ LABEL_CGROUP, "/a" }, { LABEL_PID, "7" },
					    { "app", "b" }, { "zone", "shop" });

	assert_true(labels_equal(tidy, messy));
	assert_int_equal(labels_hash(tidy), labels_hash(messy));
	assert_false(labels_equal(tidy, swapped));
	assert_int_equal(labels_get_number(messy, LABEL_PID), 7);
}

UNIT_TEST(a_set_keeps_the_first_labels_up_to_its_limit)
{
	struct label_number keys[2 * LABELS_MAX];
	struct label items[G_N_ELEMENTS(keys)];

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		keys[i] = label_number(G_N_ELEMENTS(keys) - i);
		items[i] = (struct label){ keys[i].text, "x" };
	}

	AUTO(labels_unref) struct labels *labels = labels_new(items, G_N_ELEMENTS(items));

	assert_int_equal(labels->count, LABELS_MAX);
	assert_string_equal(labels_get(labels, items[LABELS_MAX - 1].key), "x");
	assert_string_equal(labels_get(labels, items[LABELS_MAX].key), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stacks_compare_by_content),
		cmocka_unit_test(a_name_cut_inside_a_character_is_mended),
		cmocka_unit_test(labels_are_a_set_whatever_their_order),
		cmocka_unit_test(a_set_keeps_the_first_labels_up_to_its_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
