#include "exporter/base/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <lzma.h>
#include <sys/mman.h>

#define MINI_DEBUG_INFO_MAX_BYTES (64 << 20)

/* Takes `elf` and `inflated`, also when it fails. */
static struct elf_file *elf_file_new(Elf *elf, char *inflated)
{
	AUTO(elf_file_free) struct elf_file *file = g_new(struct elf_file, 1);

	*file = (struct elf_file){ .elf = elf, .inflated = inflated };
	if (elf_kind(elf) == ELF_K_ELF)
		file->image = elf_rawfile(elf, &file->size_bytes);
	return file->image ? g_steal_pointer(&file) : NULL;
}

int elf_file_map(int fd, struct elf_file **ret, struct error *err)
{
	elf_version(EV_CURRENT);
	*ret = elf_file_new(elf_begin(fd, ELF_C_READ_MMAP, NULL), NULL);
	if (!*ret)
		return error_set(err, -ENOEXEC, "it is not an ELF file");
	elf_cntl((*ret)->elf, ELF_C_FDDONE);
	return 0;
}

void elf_file_free(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	g_free(file->inflated);
	g_free(file);
}

struct elf_file *elf_file_mini_debug_info(const struct elf_file *file)
{
	Elf_Data *packed = elf_rawdata(elf_file_section(file, ".gnu_debugdata"), NULL);

	if (!packed)
		return NULL;

	/* Only the pages that get written take memory, and the rest is freed below. */
	g_autofree uint8_t *image = g_malloc(MINI_DEBUG_INFO_MAX_BYTES);
	uint64_t decoder_limit_bytes = 2 * MINI_DEBUG_INFO_MAX_BYTES;
	size_t read_bytes = 0, size_bytes = 0;

	if (lzma_stream_buffer_decode(&decoder_limit_bytes, 0, NULL, packed->d_buf, &read_bytes,
				      packed->d_size, image, &size_bytes,
				      MINI_DEBUG_INFO_MAX_BYTES) != LZMA_OK)
		return NULL;

	char *inflated = g_realloc(g_steal_pointer(&image), size_bytes);

	return elf_file_new(elf_memory(inflated, size_bytes), inflated);
}

void elf_file_release_pages(const struct elf_file *file)
{
	if (file && !file->inflated)
		madvise(file->image, file->size_bytes, MADV_DONTNEED);
}

const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) < 0)
		return "";
	return elf_strptr(file->elf, names, header->sh_name) ?: "";
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    g_str_equal(elf_file_section_name(file, &header), name))
			return section;
	return NULL;
}

bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *ret_address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
			*ret_address = offset - segment.p_offset + segment.p_vaddr;
			return true;
		}
	}
	return false;
}

Elf_Data *elf_file_read(const struct elf_file *file, uint64_t address, size_t size_bytes,
			Elf_Type type)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			return elf_getdata_rawchunk(file->elf,
						    address - segment.p_vaddr + segment.p_offset,
						    size_bytes, type);
	return NULL;
}

char *build_id_format(const uint8_t *bytes, ssize_t size_bytes)
{
	GString *hex = g_string_new(NULL);

	for (ssize_t i = 0; i < size_bytes && size_bytes <= BUILD_ID_MAX_BYTES; i++)
		g_string_append_printf(hex, "%02x", bytes[i]);
	return g_string_free(hex, false);
}

char *elf_file_build_id(const struct elf_file *file)
{
	const void *bytes = NULL;
	ssize_t size_bytes = dwelf_elf_gnu_build_id(file->elf, &bytes);

	return build_id_format(bytes, size_bytes);
}
