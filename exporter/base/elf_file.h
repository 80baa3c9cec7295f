/* An ELF file that is mapped for reading, or held in memory. Only a worker may parse one. */
#pragma once

#include <cpulens/collector.h>
#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

#include "exporter/base/cleanup.h"

#define BUILD_ID_MAX_BYTES 64

struct elf_file {
	Elf *elf;
	char *image;
	size_t size_bytes;
	char *inflated; /* the image, if it is not mapped */
};

/* The result does not need `fd` to stay open. */
int elf_file_map(int fd, struct elf_file **ret, struct error *err);
void elf_file_free(struct elf_file *file);
DEFINE_AUTO(struct elf_file, elf_file_free)

/* The small ELF file of symbols in .gnu_debugdata, or NULL. */
struct elf_file *elf_file_mini_debug_info(const struct elf_file *file);

/* Takes the pages that have been read out of this process's memory. Accepts NULL. */
void elf_file_release_pages(const struct elf_file *file);

/* "" if the section has none. */
const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *header);
/* NULL unless the section exists and has content. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name);

/* Between an offset in the file and the address at which it is linked. */
bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *ret_address);
Elf_Data *elf_file_read(const struct elf_file *file, uint64_t address, size_t size_bytes,
			Elf_Type type);

/* In hex, or "" if there is none. The caller frees it. */
char *elf_file_build_id(const struct elf_file *file);
char *build_id_format(const uint8_t *bytes, ssize_t size_bytes);
