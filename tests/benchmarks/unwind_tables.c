/*
 * unwind_tables FILE: builds the file's unwind table, and prints the bytes of its code and of the
 * table, the nanoseconds taken, and the peak resident bytes of this process.
 */
#include <err.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>

#include "exporter/base/clock.h"
#include "exporter/unwind/table.h"

static uint64_t count_code(Elf *elf)
{
	uint64_t bytes = 0;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
			bytes += header.sh_size;
	return bytes;
}

/* getrusage() would report the parent's peak, which survives an exec. */
static long read_peak_bytes(void)
{
	g_autofree char *status = NULL;

	if (!g_file_get_contents("/proc/self/status", &status, NULL, NULL))
		errx(1, "cannot read /proc/self/status");
	return 1024 * strtol(strstr(status, "VmHWM:") + strlen("VmHWM:"), NULL, 10);
}

int main(int argc, char **argv)
{
	g_autoptr(GBytes) table = NULL;
	int64_t start_ns, elapsed_ns;
	struct error error;
	Elf *elf;

	if (argc != 2)
		errx(2, "usage: unwind_tables FILE");
	elf_version(EV_CURRENT);
	elf = elf_begin(open(argv[1], O_RDONLY), ELF_C_READ_MMAP, NULL);
	if (!elf)
		errx(1, "cannot read %s", argv[1]);

	start_ns = clock_monotonic_ns();
	if (unwind_table_build(elf, &table, &error) < 0 || !unwind_table_is_valid(table))
		errx(1, "cannot build a table for %s", argv[1]);
	elapsed_ns = clock_monotonic_ns() - start_ns;

	printf("%" PRIu64 " %zu %" PRId64 " %ld\n", count_code(elf), g_bytes_get_size(table),
	       elapsed_ns, read_peak_bytes());
	elf_end(elf);
	return 0;
}
