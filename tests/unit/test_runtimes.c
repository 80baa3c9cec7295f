#include "tests/unit/unit.h"

#include "bpf/runtimes/interleave.h"
#include "exporter/runtimes/perf_map/jit_map.h"
#include "exporter/runtimes/runtime.h"

static void assert_symbol(const struct jit_map *map, const char *file, uint64_t address,
			  const char *expected)
{
	g_autofree char *symbol = jit_map_find(map, file, address);

	assert_string_equal(symbol ?: "(none)", expected);
}

UNIT_TEST(an_entry_replaces_all_that_it_overlaps)
{
	static const char file[] = "100 10 a\n0x110 0x10 b\r\n120 10 c\n130 10 d\n"
				   "11f 2 over b and c\n"
				   "junk\n\n100 0 empty\nffffffffffffffff 200 wraps\n100 10\n";
	AUTO(jit_map_free) struct jit_map *map = jit_map_new();

	assert_true(jit_map_update(map, file, strstr(file, "over") - file));
	assert_symbol(map, file, 0x11f, "b");
	assert_true(jit_map_update(map, file, sizeof(file) - 1));
	assert_symbol(map, file, 0xff, "(none)");
	assert_symbol(map, file, 0x10f, "a");
	assert_symbol(map, file, 0x110, "(none)");
	assert_symbol(map, file, 0x120, "over b and c");
	assert_symbol(map, file, 0x121, "(none)");
	assert_symbol(map, file, 0x130, "d");
}

UNIT_TEST(a_rewritten_file_is_noticed)
{
	AUTO(jit_map_free) struct jit_map *map = jit_map_new();

	jit_map_update(map, "100 10 a\n", 9);
	assert_true(jit_map_is_prefix_of(map, "100 10 a\n200 10 b\n", 18));
	assert_false(jit_map_is_prefix_of(map, "100 10 z\n200 10 b\n", 18));
	assert_false(jit_map_is_prefix_of(map, "", 0));
}

UNIT_TEST(a_jitdump_loads_and_moves_code)
{
	/*
	 * In words of 8 bytes: the header; a load of "f", with its code; some other record; a move.
	 */
	static const uint64_t header[] = { 0x14a695444, 40, 0, 0, 0 };
	static const uint64_t load[] = {
		64ULL << 32, 0, 0, 0x100, 0x100, 6, 1, 0xc3c3c3c3c3c30066
	};
	static const uint64_t other[] = { 16ULL << 32 | 3, 0 };
	static const uint64_t move[] = { 64ULL << 32 | 1, 0, 0, 0x200, 0x100, 0x200, 6, 1 };
	g_autoptr(GString) file = g_string_new_len((const char *)header, sizeof(header));
	AUTO(jit_map_free) struct jit_map *map = jit_map_new();

	g_string_append_len(file, (const char *)load, sizeof(load));
	g_string_append_len(file, (const char *)other, sizeof(other));
	g_string_append_len(file, (const char *)move, sizeof(move));
	for (size_t size_bytes = 0; size_bytes < file->len; size_bytes++)
		jit_map_update(map, file->str, size_bytes);
	assert_symbol(map, file->str, 0x105, "f");
	jit_map_update(map, file->str, file->len);
	assert_symbol(map, file->str, 0x105, "(none)");
	assert_symbol(map, file->str, 0x205, "f");
}

UNIT_TEST(symbols_are_tidied_by_their_runtime)
{
	static const char *const cases[][2] = {
		{ "long shop.Cart.total(int, java.lang.String[])", "shop.Cart.total||0" },
		{ "StubRoutines (1)", "StubRoutines (1)||0" },
		{ "JS:*total /my app/cart.js:12:15", "total|/my app/cart.js|12" },
		{ "JS:~get size node:internal/url:7:3", "get size|node:internal/url|7" },
		{ "LazyCompile:^ file:///a.mjs:1:1", "(anonymous)|file:///a.mjs|1" },
		{ "RegExp:a b.c(d)", "RegExp:a b.c(d)||0" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *symbol = g_strdup(cases[i][0]);
		struct frame_line line = runtimes_parse_symbol(symbol);
		g_autofree char *read =
			g_strdup_printf("%s|%s|%u", line.function, line.file ?: "", line.line);

		assert_string_equal(read, cases[i][1]);
	}
}

/* So that the low half of the stack pointer wraps around after the second frame. */
#define FIRST_SP (0x200000000 - 128)

static __u64 word_of(char letter)
{
	if (g_ascii_isdigit(letter))
		return GROUP_ANCHOR | (__u32)(FIRST_SP + 64L * (letter - '0'));
	return letter == '/' ? GROUP_END : letter;
}

/*
 * Frames are letters, the leaf first. L is the eval loop, and a slash ends a group. So does a
 * digit, which anchors it in the native frame with that index.
 */
static void assert_interleaved(const char *native, enum unwind_status status,
			       const char *interpreted, const char *expected)
{
	const struct interpreter interpreter = { .eval_loop = { { 'L', 1 } } };
	struct interpreted_stack stack = { .status = UNWIND_COMPLETE };
	struct unwind_walk walk = { .status = status };
	struct interleaving whole = {};
	__u64 frames[UNWIND_MAX_FRAMES];
	char letters[32] = "";

	for (; *native; native++) {
		walk.stack_pointers[walk.n_frames] = FIRST_SP + 64L * walk.n_frames;
		walk.frames[walk.n_frames++] = (unsigned char)*native;
	}
	for (; *interpreted; interpreted++)
		interpreted_stack_add(&stack, word_of(*interpreted));
	while (whole.status == UNWIND_GOING)
		interleave_step(&whole, &walk, &interpreter, &stack, frames);
	for (size_t i = 0; i < whole.n_frames; i++)
		letters[i] = frames[i];
	assert_string_equal(letters, expected);
	assert_int_equal(whole.status, status);
}

UNIT_TEST(each_group_goes_before_its_call_of_the_eval_loop)
{
	assert_interleaved("XLYLZ", UNWIND_COMPLETE, "ab/c/", "XabLYcLZ");
	assert_interleaved("LYLZ", UNWIND_COMPLETE, "/c/", "LYcLZ");
	assert_interleaved("LYLZ", UNWIND_COMPLETE, "c/", "LYcLZ");
	assert_interleaved("XLZ", UNWIND_COMPLETE, "a/b/", "XabLZ");
	assert_interleaved("XZ", UNWIND_COMPLETE, "a/", "XZ");
	assert_interleaved("XLY", UNWIND_BROKEN, "a/b/c/", "XaLYbc");
}

UNIT_TEST(an_anchored_group_goes_before_the_frame_that_holds_its_anchor)
{
	assert_interleaved("WXYZR", UNWIND_COMPLETE, "ab1c3", "WabXYcZR");
	assert_interleaved("LYLZ", UNWIND_COMPLETE, "c2", "LYcLZ");
	assert_interleaved("LYLZ", UNWIND_COMPLETE, "c0", "cLYLZ");
	assert_interleaved("LYLZ", UNWIND_COMPLETE, "a0b", "aLYbLZ");
	assert_interleaved("WXY", UNWIND_BROKEN, "a1b4c6", "WaXYbc");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_entry_replaces_all_that_it_overlaps),
		cmocka_unit_test(a_rewritten_file_is_noticed),
		cmocka_unit_test(a_jitdump_loads_and_moves_code),
		cmocka_unit_test(symbols_are_tidied_by_their_runtime),
		cmocka_unit_test(each_group_goes_before_its_call_of_the_eval_loop),
		cmocka_unit_test(an_anchored_group_goes_before_the_frame_that_holds_its_anchor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
