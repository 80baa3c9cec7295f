#include "exporter/runtimes/python/python_version.h"

#include <errno.h>

#include "exporter/runtimes/eval_loop.h"
#include "exporter/runtimes/python/python_layouts.h"

#define N_FIELDS (sizeof(struct python_layout) / sizeof(uint16_t))

/* Until the first release candidate, the fields of _Py_DebugOffsets can still move. */
#define LEVEL_CANDIDATE 0xc

/* From 3.13, _PyRuntime begins with _Py_DebugOffsets. Only this much is alike in all versions. */
struct debug_header {
	char cookie[8];
	uint64_t version, is_free_threaded;
};

static bool defines(const struct elf_file *file, const char *name)
{
	GElf_Sym symbol;

	return defined_symbol(file, name, &symbol);
}

/* Looks for an object that each version added and uses itself. Returns 0 for one before 3.9. */
static unsigned int infer_minor_version(const struct elf_file *file)
{
	static const char *const added[] = {
		[9] = "Py_GenericAliasType",
		[10] = "PyExc_EncodingWarning",
		[11] = "PyExc_BaseExceptionGroup",
		[12] = "_PyTypeAlias_Type",
		[13] = "PyExc_PythonFinalizationError",
	};

	for (unsigned int minor = G_N_ELEMENTS(added) - 1; added[minor]; minor--)
		if (defines(file, added[minor]))
			return minor;
	return 0;
}

/* Py_Version came with 3.11, and a static link drops it if nothing uses it. */
static unsigned int minor_version(const struct elf_file *file)
{
	GElf_Sym symbol;

	if (!defined_symbol(file, "Py_Version", &symbol))
		return infer_minor_version(file);

	Elf_Data *version = elf_file_read(file, symbol.st_value, 4, ELF_T_BYTE);

	return version ? ((const uint8_t *)version->d_buf)[2] : 0;
}

static bool read_at(const struct elf_file *file, uint64_t address, void *ret, size_t size_bytes)
{
	Elf_Data *data = elf_file_read(file, address, size_bytes, ELF_T_BYTE);

	if (data)
		memcpy(ret, data->d_buf, size_bytes);
	return data;
}

/* Returns 0 if the file does not have that address. */
static uint64_t word_at(const struct elf_file *file, uint64_t address)
{
	uint64_t word = 0;

	read_at(file, address, &word, sizeof(word));
	return word;
}

static const struct python_version *find_version(unsigned int minor, bool is_free_threaded)
{
	for (size_t i = 0; i < G_N_ELEMENTS(python_versions); i++)
		if (python_versions[i].layout.minor == minor &&
		    python_versions[i].is_free_threaded == is_free_threaded)
			return &python_versions[i];
	return NULL;
}

static int fail_for_version(struct error *err)
{
	return error_set(err, -ENOTSUP, "it is not one of CPython 3.%u to 3.%u",
			 python_versions[0].layout.minor,
			 python_versions[G_N_ELEMENTS(python_versions) - 1].layout.minor);
}

static bool read_offsets(const struct elf_file *file, uint64_t runtime,
			 const struct python_version *version, struct python_layout *ret)
{
	uint16_t offsets[N_FIELDS], places[N_FIELDS];

	memcpy(offsets, &version->layout, sizeof(offsets));
	memcpy(places, &version->places, sizeof(places));
	for (size_t i = 0; i < N_FIELDS; i++) {
		uint64_t offset = places[i] ? word_at(file, runtime + places[i]) : offsets[i];

		if (offset > UINT16_MAX)
			return false;
		offsets[i] = offset;
	}
	memcpy(ret, offsets, sizeof(offsets));
	return true;
}

/* Whether one read of each object has all its fields, as struct python_layout requires. */
static bool can_be_fetched(const struct python_layout *layout)
{
	unsigned int in_frame = MAX(MAX(layout->frame_previous, layout->frame_code),
				    MAX(layout->frame_instruction, layout->frame_copy));
	unsigned int in_code = MAX(MAX(layout->code_name, layout->code_file),
				   MAX(layout->code_first_line, layout->code_lines));
	unsigned int code_last = layout->code_copies ?: layout->code_lines;

	return in_frame < layout->frame_entry && in_code <= code_last &&
	       MAX(MAX(layout->frame_entry, code_last), layout->text_state) < PYTHON_HEAD_WORDS * 8;
}

/*
 * The offsets have no names, so one more of them would shift all that follow. This checks some late
 * ones against the rest of the file: the code type's tp_basicsize, two words after its ob_size, is
 * where the bytecode begins.
 */
static bool fits_the_file(const struct elf_file *file, uint64_t code_type,
			  const struct python_layout *layout)
{
	return layout->code_instructions &&
	       word_at(file, code_type + layout->bytes_size + 16) == layout->code_instructions &&
	       layout->text_length == layout->bytes_size &&
	       layout->text_length < layout->text_state &&
	       layout->text_state < layout->text_ascii_data &&
	       layout->text_ascii_data < layout->text_wide_data;
}

/* For a version that does not describe itself. */
static int find_fixed_layout(const struct elf_file *file, struct python_layout *ret,
			     struct error *err)
{
	const struct python_version *version = find_version(minor_version(file), false);

	if (!version || version->places.code_name)
		return fail_for_version(err);
	/* Either of these changes the header of every object. */
	if (defines(file, "_Py_DecRefShared") || defines(file, "_Py_ForgetReference"))
		return error_set(
			err, -ENOTSUP,
			"it is a CPython before 3.13 that is free-threaded or traces references");
	*ret = version->layout;
	return 0;
}

int python_find_layout(const struct elf_file *file, uint64_t runtime, uint64_t code_type,
		       struct python_layout *ret, struct error *err)
{
	struct debug_header header;

	if (!read_at(file, runtime, &header, sizeof(header)) ||
	    memcmp(header.cookie, "xdebugpy", sizeof(header.cookie)) != 0)
		return find_fixed_layout(file, ret, err);

	unsigned int minor = header.version >> 16 & 0xff;
	const struct python_version *version = find_version(minor, header.is_free_threaded);

	if (header.version >> 24 != 3 || !version || !version->places.code_name)
		return fail_for_version(err);
	if ((header.version >> 4 & 0xf) < LEVEL_CANDIDATE)
		return error_set(err, -ENOTSUP, "it is an alpha or beta of CPython 3.%u", minor);
	if (!read_offsets(file, runtime, version, ret) || !can_be_fetched(ret) ||
	    !fits_the_file(file, code_type, ret))
		return error_set(err, -ENOTSUP, "its _Py_DebugOffsets is not that of CPython 3.%u",
				 minor);
	return 0;
}
