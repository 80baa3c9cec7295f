#include "exporter/runtimes/dotnet/ready_to_run.h"

#include <glib.h>

#include "exporter/runtimes/dotnet/entry_points.h"
#include "exporter/runtimes/dotnet/metadata.h"

/* Signatures, and offsets in the PE headers and in the CLI's. */
#define PE_SIGNATURE 0x4550
#define PE_HEADER_POINTER 0x3c
#define PE_MACHINE 4
#define PE_N_SECTIONS 6
#define PE_OPTIONAL_BYTES 20
#define PE_OPTIONAL 24
#define PE_CLI_HEADER (PE_OPTIONAL + 112 + 14 * 8)
#define PE_SECTION_BYTES 40
#define PE_MAX_SECTIONS 96
#define CLI_METADATA 8
#define CLI_NATIVE_HEADER 64

#define READY_TO_RUN_SIGNATURE 0x525452
/* Those of .NET 6 and .NET 10. A major version may change any table. */
#define OLDEST_MAJOR 5
#define NEWEST_MAJOR 16

/* An image for Linux has these bits of its machine's number flipped. */
#define LINUX_X86_64 (0x8664 ^ 0x7b79)
#define LINUX_ARM64 (0xaa64 ^ 0x7b79)

enum section {
	SECTION_PIECES = 102, /* RuntimeFunctions: each method's code, and then its handlers' */
	SECTION_PLAIN_METHODS = 103,
	SECTION_GENERIC_METHODS = 109,
	SECTION_COLD_PIECES = 120,
};

struct assembly {
	GMappedFile *mapped;
	struct reader file, sections, native_header, pieces;
	uint32_t piece_bytes; /* on x86-64 a piece has a start and an end, on arm64 only a start */
	struct entry_points points;
	struct metadata metadata;
};

static uint32_t field(struct reader reader, uint64_t offset, unsigned int size_bytes)
{
	reader_skip(&reader, offset);
	return reader_unsigned(&reader, size_bytes);
}

/* Between an address and an offset in the file. Returns UINT64_MAX if no section has it. */
static uint64_t translate(const struct assembly *assembly, uint64_t value, bool is_offset)
{
	for (struct reader section = assembly->sections; section.left;
	     reader_skip(&section, PE_SECTION_BYTES)) {
		uint64_t address = field(section, 12, 4), offset = field(section, 20, 4);
		uint64_t distance = value - (is_offset ? offset : address);

		if (distance < field(section, 16, 4))
			return (is_offset ? address : offset) + distance;
	}
	return UINT64_MAX;
}

/* Follows an address and a size, which are at that offset. */
static struct reader follow(const struct assembly *assembly, struct reader from, uint64_t offset)
{
	struct reader rest =
		reader_at(assembly->file, translate(assembly, field(from, offset, 4), false));

	return reader_take(&rest, field(from, offset + 4, 4));
}

/* The result is empty if the image has no such section. */
static struct reader find_section(const struct assembly *assembly, enum section wanted)
{
	struct reader list = reader_at(assembly->native_header, 16);

	for (uint32_t n = field(assembly->native_header, 12, 4); n && list.left; n--) {
		if (field(list, 0, 4) == wanted)
			return follow(assembly, list, 4);
		reader_skip(&list, 12);
	}
	return (struct reader){};
}

static bool read_headers(struct assembly *assembly)
{
	struct reader pe = reader_at(assembly->file, field(assembly->file, PE_HEADER_POINTER, 4));
	struct reader sections = reader_at(pe, PE_OPTIONAL + field(pe, PE_OPTIONAL_BYTES, 2));
	uint32_t machine = field(pe, PE_MACHINE, 2);
	uint64_t n_sections = MIN(field(pe, PE_N_SECTIONS, 2), PE_MAX_SECTIONS);

	assembly->sections = reader_take(&sections, n_sections * PE_SECTION_BYTES);

	struct reader cli = follow(assembly, pe, PE_CLI_HEADER);

	assembly->native_header = follow(assembly, cli, CLI_NATIVE_HEADER);
	assembly->piece_bytes = machine == LINUX_X86_64 ? 12 : 8;
	assembly->pieces = find_section(assembly, SECTION_PIECES);

	uint32_t major = field(assembly->native_header, 4, 2);

	return field(pe, 0, 4) == PE_SIGNATURE &&
	       (machine == LINUX_X86_64 || machine == LINUX_ARM64) &&
	       field(assembly->native_header, 0, 4) == READY_TO_RUN_SIGNATURE &&
	       major >= OLDEST_MAJOR && major <= NEWEST_MAJOR &&
	       metadata_init(&assembly->metadata, follow(assembly, cli, CLI_METADATA));
}

/* Gives each piece its method. If a table is damaged, any piece might get the wrong one. */
static bool find_methods(struct assembly *assembly)
{
	struct reader plain = find_section(assembly, SECTION_PLAIN_METHODS);
	struct reader generic = find_section(assembly, SECTION_GENERIC_METHODS);
	struct reader cold = find_section(assembly, SECTION_COLD_PIECES), file = assembly->file;
	struct entry_points *points = &assembly->points;

	points->n_pieces = assembly->pieces.left / assembly->piece_bytes;
	points->methods = g_new0(uint32_t, points->n_pieces);
	if (!plain.left || generic.failed ||
	    !entry_points_add_plain(points, file, plain.next - file.next) ||
	    (generic.left && !entry_points_add_generic(points, file, generic.next - file.next)))
		return false;

	/* The cold parts of methods come after all the others, and stay unnamed. */
	uint32_t first_cold = cold.left ? field(cold, 0, 4) : UINT32_MAX;

	for (uint32_t i = 1; i < MIN(points->n_pieces, first_cold); i++)
		points->methods[i] = points->methods[i] ?: points->methods[i - 1];
	return true;
}

static uint32_t piece_field(const struct assembly *assembly, uint64_t index, unsigned int offset)
{
	return field(assembly->pieces, index * assembly->piece_bytes + offset, 4);
}

/* Returns 0 for an address in no method. */
static uint32_t method_at(const struct assembly *assembly, uint64_t address)
{
	uint32_t low = 0, high = assembly->points.n_pieces;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (piece_field(assembly, middle, 0) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return 0;

	uint32_t end = assembly->piece_bytes == 12 ? piece_field(assembly, low - 1, 4) :
						     piece_field(assembly, low, 0);

	return address < end ? assembly->points.methods[low - 1] : 0;
}

void *ready_to_run_open(int fd)
{
	GMappedFile *mapped = g_mapped_file_new_from_fd(fd, false, NULL);

	if (!mapped)
		return NULL;

	struct assembly *assembly = g_new0(struct assembly, 1);

	assembly->mapped = mapped;
	assembly->file.next = (const uint8_t *)g_mapped_file_get_contents(mapped);
	assembly->file.left = g_mapped_file_get_length(mapped);
	if (read_headers(assembly) && find_methods(assembly))
		return assembly;
	ready_to_run_close(assembly);
	return NULL;
}

char *ready_to_run_name_at(void *opened, uint64_t offset)
{
	const struct assembly *assembly = opened;
	uint32_t row = method_at(assembly, translate(assembly, offset, true));

	return row ? metadata_method_name(&assembly->metadata, row) : NULL;
}

void ready_to_run_close(void *opened)
{
	struct assembly *assembly = opened;

	g_mapped_file_unref(assembly->mapped);
	g_free(assembly->points.methods);
	g_free(assembly);
}
