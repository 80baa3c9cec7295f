/* libFuzzer's hooks. One program holds every target, and FUZZ_TARGET names the one to run. */
#include "tests/fuzz/fuzz.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <libelf.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/log.h"

#define MAX_PATCH_BYTES 32

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned int seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size);

static void (*target)(struct input input);

const char *scratch_directory(void)
{
	return g_getenv("FUZZ_SCRATCH");
}

const char *scratch_write(const char *name, const void *bytes, size_t size)
{
	g_autofree char *path = g_build_filename(scratch_directory(), name, NULL);
	g_autofree char *directory = g_path_get_dirname(path);

	g_assert_no_errno(g_mkdir_with_parents(directory, 0700));

	/* Not O_TRUNC, after which some file systems write to the disk at each close. */
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	g_assert_cmpint(write(fd, bytes, size), ==, size);
	g_assert_no_errno(ftruncate(fd, size));
	return g_intern_string(path);
}

bool refused(int result, const struct error *err)
{
	g_assert_true(result >= 0 || *err->message);
	return result < 0;
}

int LLVMFuzzerInitialize(G_GNUC_UNUSED int *argc, G_GNUC_UNUSED char ***argv)
{
	g_autofree char *symbol = g_strconcat("fuzz_", g_getenv("FUZZ_TARGET"), NULL);

	target = dlsym(RTLD_DEFAULT, symbol);
	if (!target || !scratch_directory())
		g_error("FUZZ_TARGET must name a target, and FUZZ_SCRATCH an empty directory");
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
	log_set_level(LOG_LEVEL_ERROR);
	elf_version(EV_CURRENT);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	g_autofree char *text = g_strndup((const char *)bytes, strnlen((const char *)bytes, size));

	target((struct input){ bytes, size, text });
	return 0;
}

/* An ELF file is full of offsets, which an insertion would all spoil, so it is patched in place. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned int seed)
{
	if (size < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0)
		return LLVMFuzzerMutate(bytes, size, max_size);

	size_t at = seed % size, patch_bytes = MIN(size - at, MAX_PATCH_BYTES);

	if (seed / size % 64 == 0)
		return at + 1;
	LLVMFuzzerMutate(bytes + at, patch_bytes, patch_bytes);
	return size;
}
