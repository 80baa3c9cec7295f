/*
 * Linkers differ in how they order and pad stubs, but each stub jumps through one slot of the
 * global offset table. So decode the jump, and find the relocation that fills that slot.
 */
#include "exporter/symbolize/plt.h"

#define X86_STUB_BYTES 16
#define X86_SHORT_STUB_BYTES 8
#define ARM64_STUB_WORDS 6
#define ARM64_BTI_C 0xd503245f

struct stubs {
	const uint8_t *code;
	uint64_t address;
	size_t size_bytes;
	size_t stub_bytes; /* 0 if the linker does not say */
};

static bool find_stubs(const struct elf_file *file, uint64_t address, struct stubs *ret)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
		    address - header.sh_addr >= header.sh_size)
			continue;

		const char *name = elf_file_section_name(file, &header);

		if (!g_str_has_prefix(name, ".plt") && !g_str_equal(name, ".iplt"))
			return false;

		Elf_Data *data = elf_rawdata(section, NULL);

		if (!data || !data->d_buf)
			return false;
		*ret = (struct stubs){ data->d_buf, header.sh_addr, data->d_size,
				       header.sh_entsize };
		return true;
	}
	return false;
}

/* Returns 0 outside the section. */
static uint32_t word_at(const struct stubs *stubs, size_t at)
{
	uint32_t word = 0;

	if (at < stubs->size_bytes && stubs->size_bytes - at >= sizeof(word))
		memcpy(&word, stubs->code + at, sizeof(word));
	return GUINT32_FROM_LE(word);
}

/* jmp *slot(%rip), and two bytes of padding */
static bool is_short_x86_stub(const struct stubs *stubs, size_t at)
{
	uint32_t padding = word_at(stubs, at + 4) >> 16;

	return (word_at(stubs, at) & 0xffff) == 0x25ff && (padding == 0x9066 || padding == 0xcccc);
}

/* [endbr64] [mov $index, %r11d] [bnd] jmp *slot(%rip) */
static uint64_t x86_slot(const struct stubs *stubs, size_t at)
{
	size_t unstated_bytes = is_short_x86_stub(stubs, 0) ? X86_SHORT_STUB_BYTES : X86_STUB_BYTES;

	at -= at % (stubs->stub_bytes ?: unstated_bytes);
	if (word_at(stubs, at) == 0xfa1e0ff3)
		at += 4;
	if ((word_at(stubs, at) & 0xffff) == 0xbb41)
		at += 6;
	if ((word_at(stubs, at) & 0xff) == 0xf2)
		at++;
	if ((word_at(stubs, at) & 0xffff) != 0x25ff)
		return 0;
	return stubs->address + at + 6 + (int32_t)word_at(stubs, at + 2);
}

/* [bti c]; adrp x16, page; ldr x17, [x16, offset]; add; [autia1716]; br x17 */
static uint64_t arm64_slot(const struct stubs *stubs, size_t at)
{
	at -= at % 4;
	if (word_at(stubs, at) == ARM64_BTI_C)
		at += 4;
	for (int i = 0; i < ARM64_STUB_WORDS; i++, at -= 4) {
		uint32_t adrp = word_at(stubs, at), ldr = word_at(stubs, at + 4);

		if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
			continue;

		int64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);

		if (pages >= 1 << 20)
			pages -= 1 << 21;
		return ((stubs->address + at) & ~UINT64_C(0xfff)) + pages * 4096 +
		       (ldr >> 10 & 0xfff) * 8;
	}
	return 0;
}

static const char *symbol_name(Elf *elf, size_t table_index, size_t symbol_index)
{
	Elf_Scn *table = elf_getscn(elf, table_index);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!gelf_getshdr(table, &header) ||
	    !gelf_getsym(elf_getdata(table, NULL), symbol_index, &symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static const char *slot_symbol(Elf *elf, const struct symbols *symbols, uint64_t slot)
{
	GElf_Rela relocation;
	GElf_Shdr header;
	size_t n_sections = 0;

	/* Search backwards, because .rela.plt follows the far longer .rela.dyn. */
	elf_getshdrnum(elf, &n_sections);
	while (n_sections-- > 0) {
		Elf_Scn *section = elf_getscn(elf, n_sections);

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
			continue;

		Elf_Data *data = elf_getdata(section, NULL);

		for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
			if (relocation.r_offset != slot)
				continue;
			/*
			 * A relocation without a symbol is for the file's own IFUNC, such as
			 * memcpy.
			 */
			if (GELF_R_SYM(relocation.r_info) == STN_UNDEF)
				return symbols_find(symbols, relocation.r_addend);
			return symbol_name(elf, header.sh_link, GELF_R_SYM(relocation.r_info));
		}
	}
	return NULL;
}

const char *plt_target(const struct elf_file *file, const struct symbols *symbols, uint64_t address)
{
	struct stubs stubs;
	GElf_Ehdr header;
	uint64_t slot = 0;

	if (!gelf_getehdr(file->elf, &header) || !find_stubs(file, address, &stubs))
		return NULL;
	if (header.e_machine == EM_X86_64)
		slot = x86_slot(&stubs, address - stubs.address);
	else if (header.e_machine == EM_AARCH64)
		slot = arm64_slot(&stubs, address - stubs.address);
	return slot ? slot_symbol(file->elf, symbols, slot) : NULL;
}
