/* No hash stands in for its content, and no process can choose names that share one. */
#include "exporter/base/hash.h"
#include "exporter/sinks/store/entry_index.h"
#include "tests/store/windows.h"
#include "tests/unit/unit.h"

/* The values are those of CPython's hash() of the same bytes, with PYTHONHASHSEED=0. */
UNIT_TEST(the_hash_is_siphash_1_3_with_a_secret_key)
{
	static const uint64_t no_key[2];

	assert_int_equal(hash_with_key(no_key, "a", 1), 0x407448d2b89b1813);
	assert_int_equal(hash_with_key(no_key, "abcdefgh", 8), 0x3f7b849c0b8e35ea);
	assert_int_equal(hash_with_key(no_key, "a name of 21 letters.", 21), 0x2c182c1cd5dfd6bf);
	assert_int_not_equal(hash_text("a"), hash_with_key(no_key, "a", 1));
}

UNIT_TEST(entries_with_one_hash_get_their_own_numbers)
{
	static const struct {
		const char *text;
		uint64_t hash;
	} entries[] = { { "ab", 7 }, { "ac", 7 }, { "a", 7 }, { "next", 8 } };
	struct entry_index index;

	entry_index_init(&index);
	for (size_t round = 0; round < 2; round++)
		for (size_t i = 0; i < G_N_ELEMENTS(entries); i++)
			assert_int_equal(entry_index_number(&index, entries[i].hash,
							    entries[i].text,
							    strlen(entries[i].text)),
					 i + 1);
	entry_index_clear(&index);
}

static uint64_t key_before_offset(const struct frame *frame)
{
	uint64_t key = hash_mix(hash_mix(0, (uintptr_t)frame->mapping), (uintptr_t)frame->build_id);

	key = hash_mix(key, (uintptr_t)frame->lines[0].function);
	return hash_mix(hash_mix(key, (uintptr_t)frame->lines[0].file), 0);
}

UNIT_TEST(frames_with_one_key_stay_apart_in_a_profile)
{
	struct selection selection = { .type = cpu_type };
	AUTO(profile_free)
	struct profile *profile =
		profile_new(&(struct profile_options){ &selection, .detail = DETAIL_FULL });
	AUTO(frame_unref)
	struct frame *one = frame_new(FRAME_KIND_NATIVE, "/bin/app", "", 0,
				      &(struct frame_line){ .function = "one" }, 1);
	uint32_t first = profile_number_frame(profile, one);
	const struct frame *kept = profile->frames->pdata[first];
	g_autofree struct frame *twin = g_memdup2(kept, frame_size(1));

	twin->lines[0].function = profile_intern(profile, "twin");
	twin->offset = key_before_offset(kept) ^ key_before_offset(twin);

	uint32_t second = profile_number_interned(profile, twin);

	assert_int_not_equal(first, second);
	assert_int_equal(profile->frame_numbers.keys[second], kept->hash + 1);
	assert_int_equal(profile_number_interned(profile, twin), second);
	assert_int_equal(profile_number_frame(profile, one), first);
}

UNIT_TEST(an_id_that_fits_two_cgroups_asks_which)
{
	struct history_options options = { .path = "", .retention_ns = DAY * NS_PER_SECOND };
	AUTO(history_free) struct history *history = NULL;
	AUTO(window_unref) struct window *window = make_window(0, 10);
	struct profile_id id =
		profile_id_of_window(window, &(struct profile_link){ .cgroup = "/job-1592" });

	assert_int_equal(profile_id_cgroup_hash("/job-1592"), profile_id_cgroup_hash("/job-93704"));
	add_sample(window, "meant", 1, .cgroup = "/job-1592/step");
	add_sample(window, "twin", 2, .cgroup = "/job-93704");
	assert_int_equal(history_new(&options, &history, &(struct error){}), 0);
	history_add(history, window);

	assert_answer("EINVAL: this id fits two: add cgroup=/job-1592 or cgroup=/job-93704",
		      history, "id=%s", id.text);
	assert_answer("meant 1\n", history, "id=%s&cgroup=/job-1592", id.text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_hash_is_siphash_1_3_with_a_secret_key),
		cmocka_unit_test(entries_with_one_hash_get_their_own_numbers),
		cmocka_unit_test(frames_with_one_key_stay_apart_in_a_profile),
		cmocka_unit_test(an_id_that_fits_two_cgroups_asks_which),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
