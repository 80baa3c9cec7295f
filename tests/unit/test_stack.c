#include "tests/unit/unit.h"

#include "exporter/profile/stack.h"

UNIT_TEST(stacks_compare_by_content)
{
	AUTO(frame_unref) struct frame *a = frame_new_named("/bin/x", "a");
	AUTO(frame_unref) struct frame *twin = frame_new_named("/bin/x", "a");
	AUTO(frame_unref) struct frame *b = frame_new_named("/bin/x", "b");
	AUTO(stack_unref) struct stack *one = stack_new((struct frame *[]){ a, b }, 2);
	AUTO(stack_unref) struct stack *same = stack_new((struct frame *[]){ twin, b }, 2);
	AUTO(stack_unref) struct stack *reversed = stack_new((struct frame *[]){ b, a }, 2);

	assert_true(stack_equal(one, same));
	assert_int_equal(stack_hash(one), stack_hash(same));
	assert_false(stack_equal(one, reversed));
}

UNIT_TEST(a_name_cut_inside_a_character_is_mended)
{
	AUTO(labels_unref)
	struct labels *labels = labels_new(&(struct labels){ .thread = "caf\xc3" });

	assert_string_equal(labels->thread, "caf\xef\xbf\xbd");
	assert_string_equal(labels->cgroup, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stacks_compare_by_content),
		cmocka_unit_test(a_name_cut_inside_a_character_is_mended),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
