#include "exporter/unwind/cfi.h"

#include <dwarf.h>

#include "exporter/base/sorted.h"

#define ENCODING_FORMAT 0x0f
#define ENCODING_RELATIVE_TO 0x70

/* A CIE or an FDE. */
struct record {
	struct reader body;
	bool is_cie;
	uint64_t cie_offset; /* of an FDE */
};

static uint64_t read_number(struct reader *reader, uint8_t format)
{
	switch (format) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return reader_unsigned(reader, 8);
	case DW_EH_PE_udata4:
		return reader_unsigned(reader, 4);
	case DW_EH_PE_sdata4:
		return reader_signed(reader, 4);
	case DW_EH_PE_udata2:
		return reader_unsigned(reader, 2);
	case DW_EH_PE_sdata2:
		return reader_signed(reader, 2);
	case DW_EH_PE_uleb128:
		return reader_uleb(reader);
	case DW_EH_PE_sleb128:
		return reader_sleb(reader);
	default:
		reader->failed = true;
		return 0;
	}
}

uint64_t cfi_read_pointer(struct reader *reader, uint8_t encoding)
{
	uint64_t base = 0;

	if ((encoding & ENCODING_RELATIVE_TO) == DW_EH_PE_pcrel)
		base = reader->address;
	else if (encoding & ENCODING_RELATIVE_TO)
		reader->failed = true;
	return base + read_number(reader, encoding & ENCODING_FORMAT);
}

/* Reads the record at `offset`, and returns the offset of the next: 0 if there is none here. */
static uint64_t read_record(const struct cfi *cfi, bool in_debug_frame, uint64_t offset,
			    struct record *ret)
{
	const struct reader *section = in_debug_frame ? &cfi->debug_frame : &cfi->eh_frame;
	struct reader reader = reader_at(*section, offset);
	uint64_t length = reader_unsigned(&reader, 4), id_offset, id;
	bool is_wide = length == UINT32_MAX;

	if (is_wide)
		length = reader_unsigned(&reader, 8);
	id_offset = section->left - reader.left;
	ret->body = reader_take(&reader, length);
	id = reader_signed(&ret->body, is_wide && in_debug_frame ? 8 : 4);
	ret->is_cie = id == (in_debug_frame ? UINT64_MAX : 0);
	ret->cie_offset = in_debug_frame ? id : id_offset - id;
	return ret->body.failed ? 0 : id_offset + length;
}

static bool read_augmentation(const char *letters, struct reader data, struct cfi_entry *entry)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			entry->pointer_encoding = reader_byte(&data);
		else if (*letters == 'P')
			read_number(&data, reader_byte(&data) & ENCODING_FORMAT);
		else if (*letters == 'L')
			reader_byte(&data);
		else if (*letters == 'S')
			entry->is_signal_frame = true;
		else if (*letters != 'B' && *letters != 'G') /* arm64's signing key and tagging */
			return false;
	}
	return !data.failed;
}

static bool read_cie(struct reader body, struct cfi_entry *ret)
{
	uint8_t version = reader_byte(&body);
	const char *augmentation = reader_string(&body);

	*ret = (struct cfi_entry){ .has_augmentation_data = augmentation[0] == 'z' };
	if (version != 1 && version != 3 && version != 4)
		return false;
	if (version == 4)
		reader_skip(&body, 2); /* the sizes of an address and of a segment selector */
	ret->code_alignment = reader_uleb(&body);
	ret->data_alignment = reader_sleb(&body);
	ret->ra_register = version == 1 ? reader_byte(&body) : reader_uleb(&body);
	if (ret->has_augmentation_data ?
		    !read_augmentation(augmentation + 1, reader_take(&body, reader_uleb(&body)),
				       ret) :
		    !read_augmentation(augmentation, (struct reader){}, ret))
		return false;
	ret->initial_instructions = body;
	return !body.failed;
}

bool cfi_read_entry(const struct cfi *cfi, const struct cfi_function *function,
		    struct cfi_entry *ret)
{
	struct record fde, cie;

	if (!read_record(cfi, function->in_debug_frame, function->offset, &fde) || fde.is_cie ||
	    !read_record(cfi, function->in_debug_frame, fde.cie_offset, &cie) || !cie.is_cie ||
	    !read_cie(cie.body, ret))
		return false;
	ret->start = cfi_read_pointer(&fde.body, ret->pointer_encoding);
	ret->size = read_number(&fde.body, ret->pointer_encoding & ENCODING_FORMAT);
	if (ret->has_augmentation_data)
		reader_skip(&fde.body, reader_uleb(&fde.body));
	ret->instructions = fde.body;
	return !fde.body.failed;
}

static void find_functions(struct cfi *cfi, bool in_debug_frame)
{
	uint64_t offset = 0, next;
	struct record record;

	while (offset <= INT32_MAX && cfi->functions->len < CFI_MAX_FUNCTIONS &&
	       (next = read_record(cfi, in_debug_frame, offset, &record))) {
		struct cfi_function function = { .offset = offset,
						 .in_debug_frame = in_debug_frame };
		struct cfi_entry entry;

		offset = next;
		/* Linkers leave the entries of discarded functions at address 0 or -1. */
		if (!cfi_read_entry(cfi, &function, &entry) || (int64_t)entry.start <= 0 ||
		    !entry.size || entry.size > UINT32_MAX)
			continue;
		function.start = entry.start;
		function.size = entry.size;
		g_array_append_val(cfi->functions, function);
	}
}

/* The sort is stable, so .eh_frame wins where both sections describe a function. */
static void sort_functions(GArray *functions)
{
	struct cfi_function *all = (struct cfi_function *)functions->data;
	guint n = 0;

	g_array_sort(functions, sorted_compare);
	for (guint i = 0; i < functions->len; i++) {
		if (n && all[n - 1].start == all[i].start)
			continue;
		if (n)
			all[n - 1].size = MIN(all[n - 1].size, all[i].start - all[n - 1].start);
		all[n++] = all[i];
	}
	g_array_set_size(functions, n);
}

static struct reader find_eh_frame(const struct image *image)
{
	struct reader section = image_section(image, ".eh_frame"), header;
	uint8_t encoding;

	if (!section.failed || !image->eh_frame_header)
		return section;
	header = image_at(image, image->eh_frame_header);
	if (reader_byte(&header) != 1)
		return section;
	encoding = reader_byte(&header);
	reader_skip(&header, 2); /* the encodings of its search table */
	return image_at(image, cfi_read_pointer(&header, encoding));
}

void cfi_init(struct cfi *cfi, const struct image *image)
{
	cfi->eh_frame = find_eh_frame(image);
	cfi->debug_frame = image_section(image, ".debug_frame");
	cfi->functions = g_array_new(false, false, sizeof(struct cfi_function));
	find_functions(cfi, false);
	find_functions(cfi, true);
	sort_functions(cfi->functions);
}

void cfi_clear(struct cfi *cfi)
{
	g_clear_pointer(&cfi->functions, g_array_unref);
}

const struct cfi_function *cfi_find_function(const GArray *functions, uint64_t address)
{
	const struct cfi_function *function = sorted_floor((GArray *)functions, address);

	return function && address - function->start < function->size ? function : NULL;
}
