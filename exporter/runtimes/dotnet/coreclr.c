#include "exporter/runtimes/dotnet/coreclr.h"

#include "exporter/base/elf_file.h"
#include "exporter/unwind/cfi.h"

#define STOP_MESSAGE "RareDisablePreemptiveGC: entering."
#define BEGIN_MESSAGE "{ =========== BEGINGC" /* do_pre_gc() writes it */

/* A larger function that writes one of them has probably had the right one inlined. */
#define MAX_WRITER_BYTES 2048

#define LEA_BYTES 7
#define CALL_BYTES 5

struct runtime_file {
	struct elf_file *elf;
	struct image image;
	struct cfi cfi;
	GHashTable *beginners; /* whether each function that was examined is do_pre_gc() */
};

static struct reader code_of(const struct runtime_file *file, const struct cfi_function *function)
{
	struct reader rest = image_at(&file->image, function->start);

	return reader_take(&rest, function->size);
}

/* Where an instruction of that length leads, if it ends with a distance. */
static uint64_t target_of(struct reader code, unsigned int length)
{
	struct reader distance = reader_at(code, length - 4);

	return code.address + length + reader_signed(&distance, 4);
}

/* Whether the function takes the message's address, with `lea MESSAGE(%rip), %reg`. */
static bool writes(const struct runtime_file *file, const struct cfi_function *function,
		   const char *message)
{
	if (function->size > MAX_WRITER_BYTES)
		return false;
	for (struct reader code = code_of(file, function); code.left >= LEA_BYTES;
	     reader_skip(&code, 1)) {
		if ((code.next[0] & 0xfb) != 0x48 || code.next[1] != 0x8d ||
		    (code.next[2] & 0xc7) != 0x05)
			continue;

		struct reader text = image_at(&file->image, target_of(code, LEA_BYTES));

		if (text.left >= strlen(message) &&
		    memcmp(text.next, message, strlen(message)) == 0)
			return true;
	}
	return false;
}

static bool begins_collection(const struct runtime_file *file, uint64_t address)
{
	const struct cfi_function *function = cfi_find_function(file->cfi.functions, address);
	gpointer known;

	if (!function || function->start != address)
		return false;
	if (!g_hash_table_lookup_extended(file->beginners, function, NULL, &known)) {
		known = GINT_TO_POINTER(writes(file, function, BEGIN_MESSAGE));
		g_hash_table_insert(file->beginners, (gpointer)function, known);
	}
	return known;
}

static const char *name_of(const struct runtime_file *file, const struct cfi_function *function)
{
	if (writes(file, function, STOP_MESSAGE))
		return CORECLR_STOP;
	for (struct reader code = code_of(file, function); code.left >= CALL_BYTES;
	     reader_skip(&code, 1))
		if (code.next[0] == 0xe8 && begins_collection(file, target_of(code, CALL_BYTES)))
			return CORECLR_COLLECT;
	return NULL;
}

void *coreclr_open(int fd)
{
	AUTO(elf_file_free) struct elf_file *elf = NULL;
	struct runtime_file file = {};
	struct error err;

	if (elf_file_map(fd, &elf, &err) < 0 || !image_init(&file.image, elf->elf) ||
	    file.image.machine.is_arm64)
		return NULL;
	cfi_init(&file.cfi, &file.image);
	file.beginners = g_hash_table_new(NULL, NULL);
	file.elf = g_steal_pointer(&elf);
	return g_memdup2(&file, sizeof(file));
}

char *coreclr_name_at(void *opened, uint64_t offset)
{
	const struct runtime_file *file = opened;
	uint64_t address;

	if (!elf_file_address(file->elf, offset, &address))
		return NULL;

	const struct cfi_function *function = cfi_find_function(file->cfi.functions, address);

	return function ? g_strdup(name_of(file, function)) : NULL;
}

void coreclr_close(void *opened)
{
	struct runtime_file *file = opened;

	g_hash_table_unref(file->beginners);
	cfi_clear(&file->cfi);
	elf_file_free(file->elf);
	g_free(file);
}
