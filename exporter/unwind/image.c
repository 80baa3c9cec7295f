#include "exporter/unwind/image.h"

#include "exporter/base/sorted.h"

static const struct machine x86_64 = {
	.sp = 7,
	.slot_registers = { 16, 6, 3, 14 },
	.call_bytes = 8,
};

static const struct machine arm64 = {
	.is_arm64 = true,
	.sp = 31,
	.slot_registers = { 30, 29, 19, 28 },
};

/* A truncated file keeps what is left of a segment. */
static void add_segment(struct image *image, const GElf_Phdr *header, struct reader file)
{
	struct reader bytes = reader_at(file, header->p_offset);

	bytes.address = header->p_vaddr;
	bytes.left = MIN(bytes.left, header->p_filesz);
	if (!bytes.left || bytes.address > INT64_MAX || image->n_segments == IMAGE_MAX_SEGMENTS)
		return;
	image->segments[image->n_segments++] = (struct segment){
		.bytes = bytes,
		.offset = header->p_offset,
		.executable = header->p_flags & PF_X,
	};
}

bool image_init(struct image *image, Elf *elf)
{
	size_t size = 0;
	const char *bytes = elf_rawfile(elf, &size);
	struct reader file = { .next = (const uint8_t *)bytes, .left = size };
	GElf_Phdr segment;
	GElf_Ehdr header;

	if (!bytes || !gelf_getehdr(elf, &header) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64))
		return false;

	*image = (struct image){
		.elf = elf,
		.machine = header.e_machine == EM_X86_64 ? x86_64 : arm64,
		.entry = header.e_entry,
	};
	for (int i = 0; i < header.e_phnum && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			add_segment(image, &segment, file);
		else if (segment.p_type == PT_GNU_EH_FRAME)
			image->eh_frame_header = segment.p_vaddr;
	}
	return true;
}

struct reader image_at(const struct image *image, uint64_t address)
{
	for (size_t i = 0; i < image->n_segments; i++) {
		const struct reader *bytes = &image->segments[i].bytes;

		if (address - bytes->address < bytes->left)
			return reader_at(*bytes, address - bytes->address);
	}
	return (struct reader){ .failed = true };
}

struct reader image_section(const struct image *image, const char *name)
{
	size_t names;

	if (elf_getshdrstrndx(image->elf, &names) < 0)
		return (struct reader){ .failed = true };

	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		GElf_Shdr header;
		Elf_Data *data;

		if (!gelf_getshdr(section, &header) ||
		    g_strcmp0(elf_strptr(image->elf, names, header.sh_name), name) != 0)
			continue;
		if (header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0)
			break;
		data = elf_getdata(section, NULL);
		if (data && data->d_buf)
			return (struct reader){ .next = data->d_buf,
						.left = data->d_size,
						.address = header.sh_addr };
	}
	return (struct reader){ .failed = true };
}

static int compare_offsets(gconstpointer left, gconstpointer right)
{
	const struct segment *a = left, *b = right;

	return (a->offset > b->offset) - (a->offset < b->offset);
}

GArray *image_list_code(const struct image *image)
{
	GArray *code = g_array_new(false, false, sizeof(struct segment));
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		struct segment part;

		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		part = (struct segment){ image_at(image, header.sh_addr), header.sh_offset, true };
		part.bytes.left = MIN(part.bytes.left, header.sh_size);
		if (part.bytes.left)
			g_array_append_val(code, part);
	}
	if (!code->len || code->len > IMAGE_MAX_SEGMENTS) {
		g_array_set_size(code, 0);
		for (size_t i = 0; i < image->n_segments; i++)
			if (image->segments[i].executable)
				g_array_append_val(code, image->segments[i]);
	}
	g_array_sort(code, compare_offsets);
	return code;
}

static void list_symbols(GArray *addresses, struct reader symbols)
{
	for (Elf64_Sym symbol; symbols.left >= sizeof(symbol);
	     reader_skip(&symbols, sizeof(symbol))) {
		memcpy(&symbol, symbols.next, sizeof(symbol));
		/* Assembly often leaves out the type of what it exports. */
		if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC ||
		    symbol.st_info == ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE))
			g_array_append_val(addresses, symbol.st_value);
	}
}

GArray *image_list_functions(const struct image *image)
{
	GArray *addresses = g_array_new(false, false, sizeof(uint64_t));

	list_symbols(addresses, image_section(image, ".dynsym"));
	list_symbols(addresses, image_section(image, ".symtab"));
	g_array_sort(addresses, sorted_compare);
	return addresses;
}

struct unwind_rule machine_entry_rule(const struct machine *machine, int32_t pushed_bytes)
{
	struct unwind_rule rule = {
		.kind = UNWIND_REGISTER,
		.cfa_register = machine->sp,
		.cfa_offset = machine->call_bytes + pushed_bytes,
	};

	if (machine->is_arm64) {
		rule.place[UNWIND_SLOT_RA] = UNWIND_IN_REGISTER;
		rule.base[UNWIND_SLOT_RA] = machine->slot_registers[UNWIND_SLOT_RA];
	} else {
		rule.place[UNWIND_SLOT_RA] = UNWIND_AT_CFA;
		rule.offset[UNWIND_SLOT_RA] = -machine->call_bytes;
	}
	return rule;
}

int machine_slot(const struct machine *machine, uint64_t number)
{
	for (int slot = 0; slot < UNWIND_SLOTS; slot++)
		if (machine->slot_registers[slot] == number)
			return slot;
	return -1;
}
