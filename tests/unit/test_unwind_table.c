/* Compares the table builder with libdw's reading of the same files. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <glob.h>

#include "exporter/unwind/go.h"
#include "exporter/unwind/image.h"
#include "exporter/unwind/table.h"
#include "exporter/worker/sandbox.h"
#include "tests/unit/unit.h"
#include "tests/unit/unwind_support.h"

#define LIBC "/usr/lib/*-linux-gnu/libc.so.6"
#define ARM64_LIBC "/usr/aarch64-linux-gnu/lib/libc.so.6"

/* With sanitizers each table is still built whole, but libdw, which is slow there, checks less. */
#define MAX_ROWS (SANITIZED ? 12000 : UINT_MAX)

static struct binary load(const char *pattern)
{
	struct binary binary;
	glob_t found;

	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	binary = binary_load(found.gl_pathv[0]);
	globfree(&found);
	return binary;
}

struct tally {
	unsigned int rows, unsupported, unknown, wrong;
};

/* One row of libdw's, and our rule for an address in it. */
struct row {
	const struct machine *machine;
	uint64_t address;
	Dwarf_Frame *frame;
	struct unwind_rule rule;
};

static bool is_register_plus(const Dwarf_Op *op, unsigned int number, int64_t offset)
{
	if (op->atom == DW_OP_bregx)
		return op->number == number && (int64_t)op->number2 == offset;
	return op->atom == DW_OP_breg0 + number && (int64_t)op->number == offset;
}

static bool has_same_cfa(const struct row *row)
{
	const struct unwind_rule *rule = &row->rule;
	int64_t offset = rule->cfa_offset;
	Dwarf_Op *ops;
	size_t n;

	if (dwarf_frame_cfa(row->frame, &ops, &n) < 0 || !n)
		return false;
	if (rule->kind == UNWIND_DEREF) {
		if (n < 2 || n > 3 || ops[1].atom != DW_OP_deref ||
		    rule->operand != (n == 3 ? (int64_t)ops[2].number : 0))
			return false;
	} else if (n == 9) { /* a PLT's */
		offset -= (row->address & 15) >= ops[4].atom - (unsigned int)DW_OP_lit0 ? 8 : 0;
	} else if (n != 1) {
		return false;
	}
	return is_register_plus(&ops[0], rule->cfa_register, offset);
}

static bool has_same_place(const struct row *row, int slot)
{
	const struct unwind_rule *rule = &row->rule;
	int number = row->machine->slot_registers[slot];
	Dwarf_Op memory[3], *ops;
	size_t n;

	if (dwarf_frame_register(row->frame, number, memory, &ops, &n) < 0)
		return false;
	if (n && ops[0].atom == DW_OP_call_frame_cfa && rule->place[slot] == UNWIND_AT_CFA)
		return n <= 2 && rule->offset[slot] == (n == 2 ? (int64_t)ops[1].number : 0);

	switch (rule->place[slot]) {
	case UNWIND_SAME:
		return !n; /* libdw has rbx undefined, not unchanged, until it is mentioned */
	case UNWIND_IN_REGISTER:
		return n ? ops[0].atom == DW_OP_regx && ops[0].number == rule->base[slot] :
			   !ops && rule->base[slot] == number;
	case UNWIND_AT_REGISTER:
		return n && is_register_plus(&ops[n - 1], rule->base[slot], rule->offset[slot]);
	default:
		return rule->place[slot] == UNWIND_LOST && !n && ops;
	}
}

static bool is_root(const struct row *row)
{
	Dwarf_Op memory[3], *ops;
	size_t n;

	return !dwarf_frame_register(row->frame, dwarf_frame_info(row->frame, NULL, NULL, NULL),
				     memory, &ops, &n) &&
	       !n && ops;
}

static bool is_same(const struct row *row)
{
	bool is_signal;
	/* A few of glibc's routines for arm64 keep their return address in another column. */
	bool has_usual_column = dwarf_frame_info(row->frame, NULL, NULL, &is_signal) ==
				row->machine->slot_registers[UNWIND_SLOT_RA];

	if (is_signal || (has_usual_column && is_root(row)))
		return row->rule.kind == (is_signal ? UNWIND_SIGNAL : UNWIND_ROOT);
	for (int slot = !has_usual_column; slot < UNWIND_SLOTS; slot++)
		if (!has_same_place(row, slot))
			return false;
	return (row->rule.kind == UNWIND_REGISTER || row->rule.kind == UNWIND_DEREF) &&
	       has_same_cfa(row);
}

static void judge_exactly(const struct row *row, struct tally *tally)
{
	if (row->rule.kind == UNWIND_UNSUPPORTED)
		tally->unsupported++;
	else if (!is_same(row) && tally->wrong++ < 10)
		print_message("the rule at %#lx differs\n", row->address);
}

/* Inference may rest the CFA on another register, so only those on the stack pointer compare. */
static void judge_inferred(const struct row *row, struct tally *tally)
{
	Dwarf_Op *ops;
	size_t n;

	if (row->rule.kind == UNWIND_NO_RULE)
		tally->unknown++;
	else if (row->rule.kind == UNWIND_ROOT)
		tally->wrong += !is_root(row);
	else if (!dwarf_frame_cfa(row->frame, &ops, &n) && n == 1 &&
		 ops[0].number == row->rule.cfa_register)
		tally->wrong += !has_same_cfa(row);
}

/* Judges the table at the first and the last byte of each row that libdw finds in the file. */
static struct tally compare(struct binary binary, GBytes *table, bool in_debug_frame,
			    void (*judge)(const struct row *, struct tally *))
{
	Elf *elf = elf_memory(binary.bytes, binary.size);
	Dwarf *dwarf = in_debug_frame ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
	Dwarf_CFI *cfi = dwarf ? dwarf_getcfi(dwarf) : dwarf_getcfi_elf(elf);
	struct tally tally = {};
	struct image image;
	GElf_Shdr header;

	assert_true(image_init(&image, elf));
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!(gelf_getshdr(section, &header)->sh_flags & SHF_EXECINSTR))
			continue;
		for (Dwarf_Addr at = header.sh_addr, end;
		     at < header.sh_addr + header.sh_size && tally.rows < MAX_ROWS; at = end) {
			struct row row = { .machine = &image.machine };

			end = at + 1;
			if (dwarf_cfi_addrframe(cfi, at, &row.frame) < 0)
				continue;
			dwarf_frame_info(row.frame, NULL, &end, NULL);
			for (int last = 0; last <= (judge == judge_exactly); last++) {
				row.address = last ? end - 1 : at;
				row.rule = table_rule_at(table, row.address - header.sh_addr +
									header.sh_offset);
				judge(&row, &tally);
			}
			tally.rows++;
			free(row.frame);
		}
	}
	print_message("%u rows: %u unsupported, %u unknown, %u wrong\n", tally.rows,
		      tally.unsupported, tally.unknown, tally.wrong);
	if (dwarf)
		dwarf_end(dwarf);
	else
		dwarf_cfi_end(cfi);
	elf_end(elf);
	return tally;
}

/* Builds a table from a copy that `change` may have been at, and compares it with the original. */
static struct tally compare_file(const char *pattern, void (*change)(struct binary),
				 void (*judge)(const struct row *, struct tally *))
{
	struct binary binary = load(pattern);
	g_autoptr(GBytes) table = NULL;
	struct tally tally;

	if (change)
		change(binary);
	table = binary_build_table(binary);
	g_free(binary.bytes);
	binary = load(pattern);
	tally = compare(binary, table, g_str_has_suffix(pattern, "debug-frame"), judge);
	g_free(binary.bytes);
	return tally;
}

static void check_file(const char *pattern, unsigned int min_rows)
{
	struct tally tally = compare_file(pattern, NULL, judge_exactly);

	assert_true(tally.rows >= MIN(min_rows, MAX_ROWS));
	assert_int_equal(tally.wrong, 0);
	assert_true(tally.unsupported <= tally.rows / 500);
}

UNIT_TEST(libc_matches_libdw)
{
	check_file(LIBC, 10000);
}

UNIT_TEST(arm64_libc_matches_libdw)
{
	check_file(ARM64_LIBC, 10000);
}

UNIT_TEST(llvm_matches_libdw)
{
	check_file("/usr/lib/*-linux-gnu/libLLVM-14.so.1", 300000);
}

UNIT_TEST(postgres_matches_libdw)
{
	check_file("/usr/lib/postgresql/*/bin/postgres", 50000);
}

UNIT_TEST(openssl_assembly_matches_libdw)
{
	check_file("/usr/lib/*-linux-gnu/libcrypto.so.3", 30000);
}

UNIT_TEST(offsets_that_differ_from_addresses_match_libdw)
{
	check_file(WORKLOAD("shapes-lld"), 50);
}

UNIT_TEST(a_compressed_debug_frame_matches_libdw)
{
	check_file(WORKLOAD("shapes-debug-frame"), 50);
}

static Elf64_Shdr *find_section(struct binary binary, const char *name)
{
	Elf64_Ehdr *header = (Elf64_Ehdr *)binary.bytes;
	Elf64_Shdr *sections = (Elf64_Shdr *)(binary.bytes + header->e_shoff);
	const char *names = binary.bytes + sections[header->e_shstrndx].sh_offset;

	for (int i = 0; i < header->e_shnum; i++)
		if (g_str_equal(names + sections[i].sh_name, name))
			return &sections[i];
	fail_msg("no section %s", name);
	abort();
}

static void drop_section_headers(struct binary binary)
{
	Elf64_Ehdr *header = (Elf64_Ehdr *)binary.bytes;

	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
}

UNIT_TEST(section_headers_are_not_needed)
{
	struct tally tally = compare_file(LIBC, drop_section_headers, judge_exactly);

	assert_true(tally.rows > 10000);
	assert_int_equal(tally.wrong, 0);
}

static void erase_cfi(struct binary binary)
{
	Elf64_Shdr *section = find_section(binary, ".eh_frame");

	memset(binary.bytes + section->sh_offset, 0, section->sh_size);
}

UNIT_TEST(inference_recovers_erased_cfi)
{
	const char *files[] = { LIBC, ARM64_LIBC };

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		struct tally tally = compare_file(files[i], erase_cfi, judge_inferred);

		assert_true(tally.rows > 10000);
		assert_true(tally.unknown < tally.rows / 20);
		assert_true(tally.wrong < tally.rows / 100);
	}
}

UNIT_TEST(other_machines_and_classes_have_no_rows)
{
	const size_t fields[] = { offsetof(Elf64_Ehdr, e_machine), EI_CLASS, EI_DATA, EI_MAG0 };
	g_autoptr(GBytes) empty = unwind_table_empty();

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		struct binary binary = load(WORKLOAD("shapes"));
		g_autoptr(GBytes) table = NULL;

		binary.bytes[fields[i]] ^= 3;
		table = binary_build_table(binary);
		g_free(binary.bytes);
		assert_true(g_bytes_equal(table, empty));
	}
	assert_int_equal(table_rule_at(empty, 0x1000).kind, UNWIND_NO_RULE);
}

UNIT_TEST(functions_are_found_by_any_of_their_addresses)
{
	struct binary binary = load(WORKLOAD("shapes-lld"));
	Elf *elf = elf_memory(binary.bytes, binary.size);
	struct function_ranges *ranges = function_ranges_new(elf);
	Elf64_Shdr *section = find_section(binary, ".symtab");
	Elf64_Sym *symbols = (Elf64_Sym *)(binary.bytes + section->sh_offset);
	unsigned int n_found = 0;
	uint64_t start;

	for (size_t i = 0; i < section->sh_size / sizeof(*symbols); i++) {
		uint64_t last = symbols[i].st_value + symbols[i].st_size - 1;

		if (symbols[i].st_size && function_ranges_find(ranges, last, &start)) {
			assert_int_equal(start, symbols[i].st_value);
			n_found++;
		}
	}
	assert_true(n_found > 15);
	assert_false(function_ranges_find(ranges, 1, &start));
	assert_false(function_ranges_find(ranges, UINT64_MAX, &start));
	function_ranges_free(ranges);
	elf_end(elf);
	g_free(binary.bytes);
}

UNIT_TEST(malformed_tables_are_refused)
{
	struct binary binary = load(WORKLOAD("shapes"));
	g_autoptr(GBytes) good = binary_build_table(binary);

	g_free(binary.bytes);
	for (int fault = 0; fault < 7; fault++) {
		size_t size = g_bytes_get_size(good);
		union unwind_block *blocks = g_memdup2(g_bytes_get_data(good, NULL), size);
		g_autoptr(GBytes) bad = NULL;

		size -= fault == 0 ? 1 : fault == 1 ? size : 0;
		blocks[0].header.n_row_blocks += fault == 2;
		blocks[1].rows.rule[1] += fault == 3 ? blocks[0].header.n_rules : 0;
		blocks[1].rows.delta[2] *= fault != 4;
		blocks[1].rows.delta[2] |= fault == 5 ? UNWIND_NO_ROW : 0;
		blocks[2].rows.base *= fault != 6;
		bad = g_bytes_new_take(blocks, size);
		assert_false(unwind_table_is_valid(bad));
	}
}

/* Parses it in every way. What matters is that this ends, and that the sanitizers find nothing. */
static void parse(struct binary binary, uint64_t code_address)
{
	Elf *elf = elf_memory(binary.bytes, binary.size);
	struct go_tables *go = go_tables_new(elf);
	struct frame_line lines[8];

	g_bytes_unref(binary_build_table(binary));
	function_ranges_free(function_ranges_new(elf));
	for (uint64_t offset = 0; go && offset < 500000; offset += 997)
		for (size_t n = go_tables_symbolize(go, code_address + offset, lines, 8); n; n--)
			assert_true(strlen(lines[n - 1].function) &&
				    strlen(lines[n - 1].file) < binary.size);
	go_tables_free(go);
	elf_end(elf);
}

/*
 * Damages the file's headers or a section, and at times cuts the file short. With sanitizers a few
 * rounds do, since the fuzz targets run the same code under them.
 */
static void mutate(const char *path, const char *section_name, int rounds)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(g_str_hash(section_name));
	struct binary original = load(path);
	Elf64_Shdr *section = find_section(original, section_name);
	uint64_t sections = ((Elf64_Ehdr *)original.bytes)->e_shoff;
	const uint64_t areas[][2] = { { section->sh_offset, section->sh_size },
				      { section->sh_offset, MIN(section->sh_size, 512) },
				      { 0, 1024 },
				      { sections, 1024 } };

	for (int round = 0; round < (SANITIZED ? rounds / 10 : rounds); round++) {
		const uint64_t *area = areas[round % G_N_ELEMENTS(areas)];
		struct binary binary = { .size = original.size };

		if (round % 7 == 0)
			binary.size = g_rand_int_range(random, 1, original.size);
		binary.bytes = g_memdup2(original.bytes, binary.size);
		for (int n = g_rand_int_range(random, 1, 8 + area[1] / 100); n; n--)
			binary.bytes[(area[0] + g_rand_int_range(random, 0, area[1])) %
				     binary.size] =
				g_rand_boolean(random) ? 0xff : g_rand_int(random);
		parse(binary, find_section(original, ".text")->sh_addr);
		g_free(binary.bytes);
	}
	g_free(original.bytes);
}

UNIT_TEST(corrupt_files_give_well_formed_tables)
{
	mutate(WORKLOAD("shapes"), ".eh_frame", 1500);
	mutate(WORKLOAD("shapes-musl"), ".text", 500);
	mutate(WORKLOAD("shapes-debug-frame"), ".debug_frame", 200);
	mutate("/usr/aarch64-linux-gnu/lib/libdl.so.2", ".text", 500);
	mutate(WORKLOAD("gopher-pure"), ".gopclntab", 40);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libc_matches_libdw),
		cmocka_unit_test(arm64_libc_matches_libdw),
		cmocka_unit_test(llvm_matches_libdw),
		cmocka_unit_test(postgres_matches_libdw),
		cmocka_unit_test(openssl_assembly_matches_libdw),
		cmocka_unit_test(offsets_that_differ_from_addresses_match_libdw),
		cmocka_unit_test(a_compressed_debug_frame_matches_libdw),
		cmocka_unit_test(section_headers_are_not_needed),
		cmocka_unit_test(inference_recovers_erased_cfi),
		cmocka_unit_test(other_machines_and_classes_have_no_rows),
		cmocka_unit_test(functions_are_found_by_any_of_their_addresses),
		cmocka_unit_test(malformed_tables_are_refused),
		cmocka_unit_test(corrupt_files_give_well_formed_tables),
	};

	elf_version(EV_CURRENT);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
