#include "bpf/runtimes/go_labels.h"
#include "exporter/stacks/program_labels.h"
#include "tests/fuzz/fuzz.h"

/* All addresses lead back into the input. */
static bool read_input(void *context, __u64 address, void *ret, __u32 size_bytes)
{
	const struct input *input = context;

	for (__u32 i = 0; i < size_bytes; i++)
		((uint8_t *)ret)[i] = input->bytes[(address + i) % input->size];
	return true;
}

/* The first byte says whether the labels are in a map. */
FUZZ(go_labels)
{
	struct runtime_env env = { .read = read_input, .context = &input };
	struct label_walk walk = { .env = (uintptr_t)&env };
	__u64 n_limited = 0;
	AUTO(program_labels_free) struct program_labels *known = program_labels_new(&n_limited);
	AUTO(labels_unref) struct labels *base = LABELS_NEW({ LABEL_COMM, "shop" });

	if (!input.size)
		return;
	(input.bytes[0] % 2 ? go_read_map : go_read_slice)(&walk, 1);
	program_labels_add(known, &walk.record);

	AUTO(labels_unref)
	struct labels *joined = program_labels_join(known, &(struct origin){}, base);

	g_assert_cmpstr(labels_get(joined, LABEL_COMM), ==, "shop");
	g_assert_cmpuint(joined->count, <=, 1 + MAX_PROGRAM_LABELS);
	for (uint32_t i = 1; i < joined->count; i++)
		g_assert_true((label_own_key(joined->items[i].key) ||
			       g_str_has_suffix(joined->items[i].key, "_id")) &&
			      g_utf8_validate(joined->items[i].value, -1, NULL));
}
