#include "exporter/runtimes/eval_loop.h"

#include "exporter/unwind/cfi.h"

/* A cold part needs this many. Bytes that only look like jumps hit one function twice at most. */
#define MIN_JUMPS 8
#define MAX_LOOP_BYTES (1 << 20)

static bool find_in_table(const struct elf_file *file, const char *table, const char *name,
			  GElf_Sym *ret)
{
	Elf_Scn *section = elf_file_section(file, table);
	Elf_Data *symbols = elf_getdata(section, NULL), *names;
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header))
		return false;
	/* Most files lack the symbol, and a search of the string table shows that far sooner. */
	names = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
	if (!names || !names->d_buf || !memmem(names->d_buf, names->d_size, name, strlen(name) + 1))
		return false;
	for (int i = 0; gelf_getsym(symbols, i, ret); i++)
		if (ret->st_shndx != SHN_UNDEF &&
		    g_strcmp0(elf_strptr(file->elf, header.sh_link, ret->st_name), name) == 0)
			return true;
	return false;
}

bool defined_symbol(const struct elf_file *file, const char *name, GElf_Sym *ret)
{
	return find_in_table(file, ".dynsym", name, ret) ||
	       find_in_table(file, ".symtab", name, ret);
}

static bool set_part(struct interpreter *interpreter, int part, const struct image *image,
		     uint64_t address, uint32_t size_bytes)
{
	for (size_t i = 0; i < image->n_segments; i++) {
		const struct segment *segment = &image->segments[i];

		if (address - segment->bytes.address < segment->bytes.left) {
			interpreter->eval_loop[part].offset =
				address - segment->bytes.address + segment->offset;
			interpreter->eval_loop[part].size_bytes = size_bytes;
			return true;
		}
	}
	return false;
}

/*
 * Counts the x86-64 conditional jumps from the eval loop into the middle of each other function. A
 * call goes to a function's start, so these jumps reveal the loop's cold parts.
 */
static void count_jumps(const uint8_t *code, const GElf_Sym *loop, const GArray *functions,
			uint32_t *ret_jumps)
{
	const struct cfi_function *first = (void *)functions->data;

	for (uint64_t at = 0; at + 6 <= loop->st_size; at++) {
		int32_t distance;

		if (code[at] != 0x0f || code[at + 1] >> 4 != 8)
			continue;
		memcpy(&distance, code + at + 2, sizeof(distance));

		uint64_t target = loop->st_value + at + 6 + distance;
		const struct cfi_function *found = cfi_find_function(functions, target);

		if (found && found->start != target && found->start != loop->st_value)
			ret_jumps[found - first]++;
	}
}

/* A stripped file has no symbol for a cold part, but has call frame information for it. */
static void add_cold_parts(const struct image *image, const uint8_t *code, const GElf_Sym *loop,
			   struct interpreter *ret)
{
	struct cfi cfi;
	int part = 1;

	cfi_init(&cfi, image);

	g_autofree uint32_t *jumps = g_new0(uint32_t, cfi.functions->len);

	count_jumps(code, loop, cfi.functions, jumps);
	for (guint i = 0; i < cfi.functions->len && part < EVAL_LOOP_PARTS; i++) {
		struct cfi_function function = g_array_index(cfi.functions, typeof(function), i);

		if (jumps[i] >= MIN_JUMPS)
			part += set_part(ret, part, image, function.start, function.size);
	}
	cfi_clear(&cfi);
}

bool eval_loop_locate(const struct elf_file *file, const GElf_Sym *function,
		      struct interpreter *ret)
{
	Elf_Data *code =
		function->st_size <= MAX_LOOP_BYTES ?
			elf_file_read(file, function->st_value, function->st_size, ELF_T_BYTE) :
			NULL;
	struct image image;

	if (!code || !image_init(&image, file->elf) ||
	    !set_part(ret, 0, &image, function->st_value, function->st_size))
		return false;
	/* GCC splits functions by default on x86-64 alone. */
	if (!image.machine.is_arm64)
		add_cold_parts(&image, code->d_buf, function, ret);
	return true;
}

bool eval_loop_locate_entry(const struct elf_file *file, const GElf_Sym *function,
			    struct interpreter *ret)
{
	struct interpreter found = {};
	struct image image;

	if (!image_init(&image, file->elf) ||
	    !set_part(&found, 0, &image, function->st_value, function->st_size))
		return false;
	ret->entry.offset = found.eval_loop[0].offset;
	ret->entry.size_bytes = found.eval_loop[0].size_bytes;
	return true;
}
