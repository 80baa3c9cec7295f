/*
 * A kernel has some 150,000 functions, and a profile uses a few thousand. So they are kept by
 * address in small compressed blocks, and a lookup decompresses one block.
 */
#include "exporter/symbolize/kallsyms.h"

#include <stdio.h>
#include <unistd.h>
#include <zstd.h>

#include "exporter/base/sorted.h"
#include "exporter/symbolize/demangle.h"

#define BLOCK_BYTES 4096

enum kind {
	KERNEL_CODE,
	MODULE_CODE,
	NOT_CODE
};

struct line {
	uint64_t address;
	uint32_t name; /* an offset in the names that have been read */
	uint16_t kind;
	uint16_t owner; /* a hash of its name */
};

/* In a block, each record is followed by its name. */
struct __attribute__((packed)) record {
	uint64_t start;
	uint32_t size_bytes;
};

struct block {
	uint64_t start;
	void *packed;
	uint32_t packed_bytes, size_bytes;
};

struct kallsyms {
	uint64_t kernel_start, kernel_end;
	GArray *blocks;
	ZSTD_DCtx *decoder;
	GByteArray *unpacked;
};

static enum kind kind_of(char type, const char *name, const char *owner)
{
	/* __pfx_ marks the padding before a function. */
	if (!strchr("tTwW", type) || g_str_has_prefix(name, "__pfx_") ||
	    g_str_equal(name, "_etext") || g_str_equal(owner, "[bpf]"))
		return NOT_CODE;
	return *owner ? MODULE_CODE : KERNEL_CODE;
}

/* Each line is "ADDRESS TYPE NAME", followed outside vmlinux by "\t[OWNER]". */
static void read_lines(struct kallsyms *symbols, FILE *file, GArray *lines, GString *names)
{
	char text[1024];

	while (fgets(text, sizeof(text), file)) {
		char *rest;
		struct line line = { strtoull(text, &rest, 16), .name = names->len };

		if (strnlen(rest, 4) < 4)
			continue;

		char type = rest[1];

		rest += 3;

		const char *name = strsep(&rest, "\t\n"), *owner = strsep(&rest, "\n");

		if (g_str_equal(name, "_stext"))
			symbols->kernel_start = line.address;
		if (g_str_equal(name, "_etext"))
			symbols->kernel_end = line.address;
		line.kind = kind_of(type, name, owner ?: "");
		line.owner = g_str_hash(owner ?: "");
		if (line.kind != NOT_CODE)
			g_string_append_len(names, name, strlen(name) + 1);
		g_array_append_val(lines, line);
	}
}

static uint32_t size_of(const struct line *line, const struct line *next)
{
	uint64_t size_bytes = next ? MIN(next->address - line->address, UINT32_MAX) : UINT32_MAX;
	uint64_t page_bytes = getpagesize();

	/* A module's last function is only known to extend to the end of its page. */
	if (line->kind == MODULE_CODE &&
	    (!next || next->kind != MODULE_CODE || next->owner != line->owner))
		return MIN(size_bytes, page_bytes - line->address % page_bytes);
	return size_bytes;
}

static void pack(GArray *blocks, ZSTD_CCtx *encoder, GByteArray *records)
{
	size_t room_bytes = ZSTD_compressBound(records->len);
	g_autofree void *packed = g_malloc(room_bytes);
	size_t packed_bytes =
		ZSTD_compressCCtx(encoder, packed, room_bytes, records->data, records->len, 1);

	if (records->len > 0 && !ZSTD_isError(packed_bytes)) {
		struct block block = { ((const struct record *)records->data)->start,
				       g_memdup2(packed, packed_bytes), packed_bytes,
				       records->len };

		g_array_append_val(blocks, block);
	}
	g_byte_array_set_size(records, 0);
}

static void pack_all(GArray *blocks, const struct line *lines, size_t n_lines, const char *names)
{
	g_autoptr(GByteArray) records = g_byte_array_new();
	ZSTD_CCtx *encoder = ZSTD_createCCtx();

	for (size_t i = 0, next = 0; i < n_lines; i++) {
		/* Aliases stay in one block. */
		if (i == next && records->len >= BLOCK_BYTES)
			pack(blocks, encoder, records);
		while (next < n_lines && lines[next].address == lines[i].address)
			next++;
		if (lines[i].kind == NOT_CODE)
			continue;

		const char *name = names + lines[i].name;
		struct record record = { lines[i].address,
					 size_of(&lines[i], next < n_lines ? &lines[next] : NULL) };

		g_byte_array_append(records, (const uint8_t *)&record, sizeof(record));
		g_byte_array_append(records, (const uint8_t *)name, strlen(name) + 1);
	}
	pack(blocks, encoder, records);
	ZSTD_freeCCtx(encoder);
}

struct kallsyms *kallsyms_read(const char *path)
{
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct line));
	g_autoptr(GString) names = g_string_new(NULL);
	struct kallsyms *symbols = g_new0(struct kallsyms, 1);
	FILE *file = fopen(path, "re");

	if (file) {
		read_lines(symbols, file, lines, names);
		fclose(file);
	}
	g_array_sort(lines, sorted_compare);

	symbols->blocks = g_array_new(false, false, sizeof(struct block));
	symbols->decoder = ZSTD_createDCtx();
	symbols->unpacked = g_byte_array_new();
	pack_all(symbols->blocks, (const struct line *)lines->data, lines->len, names->str);
	return symbols;
}

void kallsyms_free(struct kallsyms *symbols)
{
	if (!symbols)
		return;
	for (size_t i = 0; i < symbols->blocks->len; i++)
		g_free(g_array_index(symbols->blocks, struct block, i).packed);
	g_array_unref(symbols->blocks);
	g_byte_array_unref(symbols->unpacked);
	ZSTD_freeDCtx(symbols->decoder);
	g_free(symbols);
}

bool kallsyms_has_addresses(const struct kallsyms *symbols)
{
	return symbols->kernel_start != 0;
}

bool kallsyms_in_vmlinux(const struct kallsyms *symbols, uint64_t address)
{
	return address >= symbols->kernel_start && address < symbols->kernel_end;
}

static void unpack(struct kallsyms *symbols, const struct block *block)
{
	GByteArray *records = g_byte_array_set_size(symbols->unpacked, block->size_bytes);

	if (ZSTD_decompressDCtx(symbols->decoder, records->data, records->len, block->packed,
				block->packed_bytes) != records->len)
		g_byte_array_set_size(records, 0);
}

static bool next_unpacked(const struct kallsyms *symbols, size_t *at, struct kallsym *ret)
{
	if (*at >= symbols->unpacked->len)
		return false;

	const struct record *record = (const struct record *)(symbols->unpacked->data + *at);

	*ret = (struct kallsym){
		.start = record->start,
		.end = record->start + MIN(record->size_bytes, UINT64_MAX - record->start),
		.name = (const char *)(record + 1),
	};
	*at += sizeof(*record) + strlen(ret->name) + 1;
	return true;
}

/* Among aliases this finds the first, which is the one that the kernel itself prints. */
bool kallsyms_find_address(struct kallsyms *symbols, uint64_t address, struct kallsym *ret)
{
	const struct block *block = sorted_floor(symbols->blocks, address);

	if (!block)
		return false;
	unpack(symbols, block);
	for (size_t at = 0; next_unpacked(symbols, &at, ret) && ret->start <= address;)
		if (address < ret->end)
			return true;
	return false;
}

static bool is_copy_of(const char *name, const char *function)
{
	return g_str_has_prefix(name, function) && symbol_stem_length(name) == strlen(function) &&
	       !strstr(name, ".cold");
}

static bool find(struct kallsyms *symbols, const char *function, bool exact, struct kallsym *ret)
{
	for (size_t i = 0; i < symbols->blocks->len; i++) {
		unpack(symbols, &g_array_index(symbols->blocks, struct block, i));
		for (size_t at = 0; next_unpacked(symbols, &at, ret);)
			if ((!ret->start || kallsyms_in_vmlinux(symbols, ret->start)) &&
			    (exact ? g_str_equal(ret->name, function) :
				     is_copy_of(ret->name, function)))
				return true;
	}
	return false;
}

bool kallsyms_find_name(struct kallsyms *symbols, const char *function, struct kallsym *ret)
{
	return find(symbols, function, true, ret) || find(symbols, function, false, ret);
}
