/* The layouts are those of Type, StructType, StructField and Name in Go's package internal/abi. */
#include "exporter/runtimes/go/go_types.h"

#define TYPE_KIND 23
#define TYPE_NAME 40
#define STRUCT_FIELDS 56
#define STRUCT_BYTES 80
#define FIELD_WORDS 3 /* its name, its type and its offset */

#define KIND_MASK 31
#define KIND_STRUCT 25

#define MAX_FIELDS 128

/* A name has a byte of flags and then its length. A type's begins with a star. */
static bool name_is(struct reader name, const char *prefix, const char *text)
{
	size_t n_prefix = strlen(prefix), n_text = strlen(text);

	reader_byte(&name);
	return reader_uleb(&name) == n_prefix + n_text && name.left >= n_prefix + n_text &&
	       memcmp(name.next, prefix, n_prefix) == 0 &&
	       memcmp(name.next + n_prefix, text, n_text) == 0;
}

/* No table lists named structs, so this tries each aligned place. Returns an address, or 0. */
static uint64_t find_struct(struct reader types, const char *type)
{
	for (uint64_t at = -types.address % 8; at + STRUCT_BYTES <= types.left; at += 8) {
		uint32_t name_offset;

		if ((types.next[at + TYPE_KIND] & KIND_MASK) != KIND_STRUCT)
			continue;
		memcpy(&name_offset, types.next + at + TYPE_NAME, sizeof(name_offset));
		if (name_is(reader_at(types, name_offset), "*", type))
			return types.address + at;
	}
	return 0;
}

/* Returns the number of fields. */
static size_t read_fields(const struct pclntab *table, const struct image *image, const char *type,
			  uint64_t ret_words[MAX_FIELDS * FIELD_WORDS])
{
	uint64_t address = find_struct(image_at(image, table->types), type), slice[2];

	if (!address || !pclntab_read_pointers(image, address + STRUCT_FIELDS, slice, 2) ||
	    slice[1] < 2 || slice[1] > MAX_FIELDS ||
	    !pclntab_read_pointers(image, slice[0], ret_words, slice[1] * FIELD_WORDS))
		return 0;

	struct reader header = image_at(image, address);

	/* Go 1.18 doubles the offsets, which puts the last field beyond the struct's size. */
	if (table->is_1_18 && ret_words[slice[1] * FIELD_WORDS - 1] >= reader_unsigned(&header, 8))
		for (size_t i = 1; i <= slice[1]; i++)
			ret_words[i * FIELD_WORDS - 1] /= 2;
	return slice[1];
}

bool go_types_find_fields(const struct pclntab *table, const struct image *image,
			  const struct go_field *fields, size_t n_fields)
{
	uint64_t words[MAX_FIELDS * FIELD_WORDS];
	size_t n_known = 0;

	for (const struct go_field *field = fields; field < fields + n_fields; field++) {
		size_t i = 0;

		if (field == fields || !g_str_equal(field->type, field[-1].type))
			n_known = read_fields(table, image, field->type, words);
		while (i < n_known &&
		       !name_is(image_at(image, words[i * FIELD_WORDS]), "", field->name))
			i++;
		if (i == n_known || words[i * FIELD_WORDS + 2] > UINT16_MAX)
			return false;
		*field->ret_offset = words[i * FIELD_WORDS + 2];
	}
	return true;
}
