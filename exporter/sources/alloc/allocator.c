#include "exporter/sources/alloc/allocator.h"

#include "bpf/alloc/alloc.h"

/* reallocarray() is missing because it always calls realloc(). */
static const struct function {
	const char *symbol;
	enum size_argument size_argument;
} functions[] = {
	{ "malloc", SIZE_IN_FIRST },
	{ "calloc", SIZE_IN_PRODUCT },
	{ "realloc", SIZE_IN_SECOND },
	{ "memalign", SIZE_IN_SECOND },
	{ "aligned_alloc", SIZE_IN_SECOND },
	{ "posix_memalign", SIZE_IN_THIRD },
	{ "valloc", SIZE_IN_FIRST },
	{ "pvalloc", SIZE_IN_FIRST },
	{ "mallocx", SIZE_IN_FIRST },
	{ "rallocx", SIZE_IN_SECOND },
	/* operator new and new[]: plain, nothrow, aligned, and both. */
	{ "_Znwm", SIZE_IN_FIRST },
	{ "_Znam", SIZE_IN_FIRST },
	{ "_ZnwmRKSt9nothrow_t", SIZE_IN_FIRST },
	{ "_ZnamRKSt9nothrow_t", SIZE_IN_FIRST },
	{ "_ZnwmSt11align_val_t", SIZE_IN_FIRST },
	{ "_ZnamSt11align_val_t", SIZE_IN_FIRST },
	{ "_ZnwmSt11align_val_tRKSt9nothrow_t", SIZE_IN_FIRST },
	{ "_ZnamSt11align_val_tRKSt9nothrow_t", SIZE_IN_FIRST },
};

/* The prefixes that builds of jemalloc give their symbols. The last is Rust's. */
static const char *const prefixes[] = { "", "je_", "_rjem_" };

#define N_SYMBOLS (G_N_ELEMENTS(prefixes) * G_N_ELEMENTS(functions))

/*
 * jemalloc and tcmalloc define this, and an operator new that bypasses malloc(). Any other file's
 * operator new only calls malloc(), so a probe on it would be wasted.
 */
#define OWN_NEW_SYMBOL "nallocx"

struct allocator {
	unsigned int count;
	uint64_t offsets[N_SYMBOLS], cookies[N_SYMBOLS];
};

static const struct function *function_of(size_t symbol)
{
	return &functions[symbol % G_N_ELEMENTS(functions)];
}

/* Fills in N_SYMBOLS extents, and then that of OWN_NEW_SYMBOL. */
static int locate(struct worker *worker, const struct worker_file *file,
		  struct function_extent *ret, struct error *err)
{
	g_auto(GStrv) symbols = g_new0(char *, N_SYMBOLS + 2);

	for (size_t i = 0; i < N_SYMBOLS; i++)
		symbols[i] = g_strconcat(prefixes[i / G_N_ELEMENTS(functions)],
					 function_of(i)->symbol, NULL);
	symbols[N_SYMBOLS] = g_strdup(OWN_NEW_SYMBOL);
	return functions_request(worker, file, (const char *const *)symbols, ret, err);
}

/* A function often has several symbols, and must get only one probe. */
static bool deserves_probe(const struct function_extent *extents, size_t symbol)
{
	if (g_str_has_prefix(function_of(symbol)->symbol, "_Z") && !extents[N_SYMBOLS].offset)
		return false;
	for (size_t i = 0; i < symbol; i++)
		if (extents[i].offset == extents[symbol].offset)
			return false;
	return extents[symbol].offset;
}

static void choose_sites(struct allocator *allocator, const struct function_extent *extents)
{
	uint64_t start = UINT64_MAX, end = 0;

	for (size_t i = 0; i < N_SYMBOLS; i++) {
		if (!deserves_probe(extents, i))
			continue;
		start = MIN(start, extents[i].offset);
		end = MAX(end, extents[i].offset + extents[i].size_bytes);
	}
	for (size_t i = 0; i < N_SYMBOLS; i++) {
		union alloc_cookie cookie = {
			.size_argument = function_of(i)->size_argument,
			.before_bytes = extents[i].offset - start,
			.after_bytes = end - extents[i].offset,
		};

		if (!deserves_probe(extents, i))
			continue;
		allocator->offsets[allocator->count] = extents[i].offset;
		allocator->cookies[allocator->count++] = cookie.word;
	}
}

int allocator_find(struct worker *worker, const struct worker_file *file, struct allocator **ret,
		   struct error *err)
{
	g_autofree struct allocator *allocator = g_new0(struct allocator, 1);
	struct function_extent extents[N_SYMBOLS + 1];
	int r = locate(worker, file, extents, err);

	*ret = NULL;
	if (r < 0)
		return r;
	choose_sites(allocator, extents);
	if (allocator->count)
		*ret = g_steal_pointer(&allocator);
	return 0;
}

void allocator_free(struct allocator *allocator)
{
	g_free(allocator);
}

struct uprobe_sites allocator_sites(const struct allocator *allocator, int file_fd)
{
	return (struct uprobe_sites){ file_fd, allocator->count, allocator->offsets,
				      allocator->cookies };
}
