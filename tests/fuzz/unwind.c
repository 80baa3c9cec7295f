/* Unwind tables from hostile files, and walks over hostile tables and stacks. */
#define UNWIND_IMPLEMENTATION
#include "bpf/unwind/unwind.h"

#include "exporter/unwind/go.h"
#include "exporter/unwind/image.h"
#include "exporter/unwind/table.h"
#include "tests/fuzz/fuzz.h"

#define CODE_ADDRESS 0x10000
#define MAX_LINES 8

/* In a walk the input is the one table, and also the process's memory from address 0. */

static bool unwind_read(void *env, __u64 address, void *ret, __u32 size_bytes)
{
	const struct input *input = env;

	return address <= input->size && size_bytes <= input->size - address &&
	       memcpy(ret, input->bytes + address, size_bytes);
}

/* The first mapping has no file, the second has the table, and the third's is not loaded. */
static bool unwind_find_code(G_GNUC_UNUSED void *env, __u64 address, struct unwind_code *ret)
{
	__u64 key = address / CODE_ADDRESS;

	*ret = (struct unwind_code){ key * CODE_ADDRESS, (key + 1) * CODE_ADDRESS, .key = key };
	return key < 3;
}

static void *unwind_find_table(void *env, __u64 key)
{
	return key == 1 ? env : NULL;
}

static const union unwind_block *unwind_table_block(void *table, __u32 index)
{
	const struct input *input = table;
	const union unwind_block *blocks = (const void *)input->bytes;

	return index < input->size / sizeof(*blocks) ? &blocks[index] : NULL;
}

/* The search must find what reading a valid table from its start finds. */
static void check_search(struct input *input, __u32 offset)
{
	const union unwind_block *blocks = unwind_table_block(input, 0);
	size_t n_row_blocks = blocks->header.n_row_blocks;
	size_t size =
		sizeof(*blocks) * (unwind_guide_start(blocks) + blocks->header.n_guide_blocks);
	g_autoptr(GBytes) table = g_bytes_new_static(blocks, MIN(size, input->size));
	const struct unwind_rule *expected = NULL;
	struct unwind_walk walk;

	if (!unwind_table_is_valid(table))
		return;

	const struct unwind_rule *rules = (const void *)&blocks[1 + n_row_blocks];

	for (const union unwind_block *block = blocks + 1; block <= blocks + n_row_blocks; block++)
		for (int i = 0; i < UNWIND_BLOCK_ROWS && block->rows.delta[i] != UNWIND_NO_ROW; i++)
			if ((__u64)block->rows.base + block->rows.delta[i] <= offset)
				expected = &rules[block->rows.rule[i]];
	unwind_find_rule(&walk, input, blocks, offset);
	if (expected)
		g_assert_cmpmem(&walk.rule, sizeof(walk.rule), expected, sizeof(*expected));
	else
		g_assert_cmpuint(walk.rule.kind, ==, UNWIND_NO_RULE);
}

/* Besides being well formed, a table holds only rules that the walk understands. */
static void check_table(Elf *elf)
{
	g_autoptr(GBytes) table = NULL;
	struct error err = {};

	if (refused(unwind_table_build(elf, &table, &err), &err))
		return;
	g_assert_true(unwind_table_is_valid(table));

	const union unwind_block *blocks = g_bytes_get_data(table, NULL);
	const struct unwind_rule *rules = (const void *)&blocks[1 + blocks->header.n_row_blocks];
	struct input input = { (const void *)blocks, g_bytes_get_size(table), NULL };

	for (uint32_t i = 1; i <= blocks->header.n_row_blocks; i += i / 2 + 1)
		for (int near = -1; near <= 1; near++)
			check_search(&input, blocks[i].rows.base + near);
	for (const struct unwind_rule *rule = rules; rule < rules + blocks->header.n_rules;
	     rule++) {
		g_assert_cmpuint(rule->kind, <=, UNWIND_GENERATED);
		g_assert_cmpuint(rule->cfa_register, <, UNWIND_REGISTERS);
		g_assert_true(rule->kind < UNWIND_REGISTER || rule->kind == UNWIND_SIGNAL ||
			      rule->kind == UNWIND_GENERATED ||
			      rule->place[UNWIND_SLOT_RA] != UNWIND_SAME);
		for (int slot = 0; slot < UNWIND_SLOTS; slot++) {
			g_assert_cmpuint(rule->place[slot], <=, UNWIND_LOST);
			g_assert_cmpuint(rule->base[slot], <, UNWIND_REGISTERS);
		}
	}
}

/* A function that holds an address also holds its own start. */
static void check_ranges(Elf *elf, uint64_t first_address)
{
	struct function_ranges *ranges = function_ranges_new(elf);

	for (uint64_t offset = 0, start, again; offset < 1024; offset += 13) {
		if (!function_ranges_find(ranges, first_address + offset, &start))
			continue;
		g_assert_cmpuint(start, <=, first_address + offset);
		g_assert_true(function_ranges_find(ranges, start, &again) && again == start);
	}
	function_ranges_free(ranges);
}

static void check_go_names(Elf *elf, uint64_t first_address, size_t file_bytes)
{
	struct go_tables *go = go_tables_new(elf);
	struct frame_line lines[MAX_LINES];

	for (uint64_t offset = 0; go && offset < 256; offset += 7) {
		size_t n_lines = go_tables_symbolize(go, first_address + offset, lines, MAX_LINES);

		g_assert_cmpuint(n_lines, <=, MAX_LINES);
		for (size_t i = 0; i < n_lines; i++) {
			g_assert_cmpuint(strlen(lines[i].function) - 1, <, file_bytes);
			g_assert_cmpuint(strlen(lines[i].file), <, file_bytes);
		}
	}
	go_tables_free(go);
}

static void check_file(const void *bytes, size_t size)
{
	g_autofree char *copy = g_memdup2(bytes, size);
	Elf *elf = elf_memory(copy, size);
	GElf_Ehdr header = {};

	gelf_getehdr(elf, &header);
	check_table(elf);
	check_ranges(elf, header.e_entry);
	check_go_names(elf, header.e_entry, size);
	elf_end(elf);
}

/* These two targets differ only in their seeds. The first also covers PLTs. */
FUZZ(cfi)
{
	check_file(input.bytes, input.size);
}

FUZZ(pclntab)
{
	check_file(input.bytes, input.size);
}

/* The input is bare machine code, which is read as that of each machine. */
FUZZ(inference)
{
	const int machines[] = { EM_X86_64, EM_AARCH64 };
	struct {
		Elf64_Ehdr file;
		Elf64_Phdr code;
	} headers = {
		.file = { .e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
			  .e_entry = CODE_ADDRESS,
			  .e_phoff = sizeof(Elf64_Ehdr),
			  .e_phnum = 1 },
		.code = { .p_type = PT_LOAD,
			  .p_flags = PF_X,
			  .p_offset = sizeof(headers),
			  .p_vaddr = CODE_ADDRESS,
			  .p_filesz = input.size },
	};
	g_autofree char *file = g_malloc(sizeof(headers) + input.size);

	for (size_t i = 0; i < G_N_ELEMENTS(machines); i++) {
		headers.file.e_machine = machines[i];
		memcpy(mempcpy(file, &headers, sizeof(headers)), input.bytes, input.size);
		check_file(file, sizeof(headers) + input.size);
	}
}

/* The input ends with the program counter and the registers. */
FUZZ(walk)
{
	struct unwind_walk walk = {};
	size_t registers_at = input.size - sizeof(walk.registers);

	if (!unwind_read(&input, registers_at - sizeof(walk.pc), &walk.pc, sizeof(walk.pc)))
		return;
	unwind_read(&input, registers_at, walk.registers, sizeof(walk.registers));
	/* The guide is not validated: a bad one can do no more harm than bad rules can. */
	if (!unwind_table_block(&input, 0)->header.n_guide_blocks)
		check_search(&input, walk.pc - CODE_ADDRESS);

	/* Each step that goes on has found a frame, so the limit on frames ends every walk. */
	unwind_begin(&walk);
	for (__u32 n_steps = 0; walk.status == UNWIND_GOING; n_steps++) {
		g_assert_cmpuint(walk.n_frames, ==, n_steps);
		unwind_step(&walk, &input);
	}
	g_assert_cmpuint(walk.n_frames, <=, UNWIND_MAX_FRAMES);
	g_assert_true(walk.status != UNWIND_COMPLETE || walk.n_frames > 0);
	g_assert_true(walk.status != UNWIND_TRUNCATED || walk.n_frames == UNWIND_MAX_FRAMES);
}
