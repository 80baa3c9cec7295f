/*
 * Distributions put 0 for the stable release in the release string: Debian's 6.1.0-53 is 6.1.195.
 * The kernel's own build leaves the true version in a note of the vDSO.
 */
#include "exporter/base/kernel_version.h"

#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/utsname.h>

struct version_note {
	ElfW(Nhdr) header;
	char name[sizeof("Linux")];
	uint32_t version;
};

static uint32_t version_in_notes(const char *at, const char *end)
{
	while (at + sizeof(struct version_note) <= end) {
		const struct version_note *note = (const void *)at;

		if (note->header.n_type == 0 && note->header.n_namesz == sizeof(note->name) &&
		    strcmp(note->name, "Linux") == 0)
			return note->version;
		at += sizeof(note->header) + roundup(note->header.n_namesz, 4) +
		      roundup(note->header.n_descsz, 4);
	}
	return 0;
}

static uint32_t version_in_vdso(void)
{
	const char *image = (const char *)getauxval(AT_SYSINFO_EHDR);
	const ElfW(Ehdr) *header = (const void *)image;

	for (int i = 0; image && i < header->e_phnum; i++) {
		const ElfW(Phdr) *segment = (const ElfW(Phdr) *)(image + header->e_phoff) + i;

		if (segment->p_type == PT_NOTE)
			return version_in_notes(image + segment->p_offset,
						image + segment->p_offset + segment->p_filesz);
	}
	return 0;
}

uint32_t kernel_version(void)
{
	unsigned int major = 0, minor = 0, stable = 0;
	struct utsname system;

	if (uname(&system) == 0)
		sscanf(system.release, "%u.%u.%u", &major, &minor, &stable);

	uint32_t released = KERNEL_VERSION(major, minor, stable), built = version_in_vdso();

	return built >> 8 == released >> 8 ? built : released;
}
