#include "exporter/sources/alloc/allocator.h"

#include "bpf/alloc/alloc.h"
#include "exporter/symbolize/exits_method.h"
#include "exporter/symbolize/functions_method.h"

/* Those that give memory back come first. reallocarray() is missing because it calls realloc(). */
static const struct function {
	const char *symbol;
	enum call_kind kind;
} functions[] = {
	{ "free", CALL_FREE },
	{ "free_sized", CALL_FREE },
	{ "free_aligned_sized", CALL_FREE },
	{ "dallocx", CALL_FREE },
	{ "sdallocx", CALL_FREE },
	/* operator delete and delete[]: plain, nothrow and sized, and each of those aligned. */
	{ "_ZdlPv", CALL_FREE },
	{ "_ZdaPv", CALL_FREE },
	{ "_ZdlPvRKSt9nothrow_t", CALL_FREE },
	{ "_ZdaPvRKSt9nothrow_t", CALL_FREE },
	{ "_ZdlPvm", CALL_FREE },
	{ "_ZdaPvm", CALL_FREE },
	{ "_ZdlPvSt11align_val_t", CALL_FREE },
	{ "_ZdaPvSt11align_val_t", CALL_FREE },
	{ "_ZdlPvSt11align_val_tRKSt9nothrow_t", CALL_FREE },
	{ "_ZdaPvSt11align_val_tRKSt9nothrow_t", CALL_FREE },
	{ "_ZdlPvmSt11align_val_t", CALL_FREE },
	{ "_ZdaPvmSt11align_val_t", CALL_FREE },
	{ "munmap", CALL_MUNMAP },
	{ "mremap", CALL_MREMAP },
	{ "realloc", CALL_REALLOC },
	{ "rallocx", CALL_REALLOC },
	{ "malloc", CALL_MALLOC },
	{ "calloc", CALL_CALLOC },
	{ "memalign", CALL_MEMALIGN },
	{ "aligned_alloc", CALL_MEMALIGN },
	{ "posix_memalign", CALL_POSIX_MEMALIGN },
	{ "valloc", CALL_MALLOC },
	{ "pvalloc", CALL_MALLOC },
	{ "mallocx", CALL_MALLOC },
	/* operator new and new[]: plain, aligned, nothrow, and both. */
	{ "_Znwm", CALL_NEW },
	{ "_Znam", CALL_NEW },
	{ "_ZnwmSt11align_val_t", CALL_NEW },
	{ "_ZnamSt11align_val_t", CALL_NEW },
	{ "_ZnwmRKSt9nothrow_t", CALL_MALLOC },
	{ "_ZnamRKSt9nothrow_t", CALL_MALLOC },
	{ "_ZnwmSt11align_val_tRKSt9nothrow_t", CALL_MALLOC },
	{ "_ZnamSt11align_val_tRKSt9nothrow_t", CALL_MALLOC },
	{ "mmap", CALL_MMAP },
};

/* The prefixes that builds of jemalloc give their symbols. The last is Rust's. */
static const char *const prefixes[] = { "", "je_", "_rjem_" };

#define N_SYMBOLS (G_N_ELEMENTS(prefixes) * G_N_ELEMENTS(functions))

/*
 * jemalloc and tcmalloc define this, and an operator new that bypasses malloc(). Any other file's
 * operator new only calls malloc(), so a probe on it would be wasted.
 */
#define OWN_NEW_SYMBOL "nallocx"

struct site_list {
	unsigned int count;
	uint64_t offsets[MAX_EXITS + N_SYMBOLS], cookies[MAX_EXITS + N_SYMBOLS];
};

struct allocator {
	struct site_list calls, returns;
};

/* The functions that get probes. */
struct choice {
	size_t count;
	struct probed_function functions[N_SYMBOLS];
	enum call_kind kinds[N_SYMBOLS];
	uint64_t start, end; /* of all their code */
};

static const struct function *function_of(size_t symbol)
{
	return &functions[symbol / G_N_ELEMENTS(prefixes)];
}

/* Fills in N_SYMBOLS extents, and then that of OWN_NEW_SYMBOL. */
static int locate(struct worker *worker, const struct worker_file *file,
		  struct function_extent *ret, struct error *err)
{
	g_auto(GStrv) symbols = g_new0(char *, N_SYMBOLS + 2);

	for (size_t i = 0; i < N_SYMBOLS; i++)
		symbols[i] = g_strconcat(prefixes[i % G_N_ELEMENTS(prefixes)],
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

static void choose(const struct function_extent *extents, bool follows_frees, struct choice *ret)
{
	*ret = (struct choice){ .start = UINT64_MAX };
	for (size_t i = 0; i < N_SYMBOLS; i++) {
		enum call_kind kind = function_of(i)->kind;

		if (!deserves_probe(extents, i) || (kind >= CALL_MMAP && !follows_frees))
			continue;
		ret->start = MIN(ret->start, extents[i].offset);
		ret->end = MAX(ret->end, extents[i].offset + extents[i].size_bytes);
		ret->kinds[ret->count] = kind;
		ret->functions[ret->count++] = (struct probed_function){
			extents[i].offset, .wants_exits = follows_frees && kind == CALL_NEW
		};
	}
}

static void add_site(struct site_list *list, uint64_t offset, union alloc_cookie cookie)
{
	list->offsets[list->count] = offset;
	list->cookies[list->count++] = cookie.word;
}

/*
 * A return probe replaces the return address, so an exception that passed it would end the program.
 * The functions that can throw get probes on their `ret` instructions instead.
 */
static struct allocator *allocator_new(const struct choice *choice, const GArray *exits,
				       bool follows_frees)
{
	struct allocator *allocator = g_new0(struct allocator, 1);

	for (guint i = 0; i < exits->len; i++)
		add_site(&allocator->calls, g_array_index(exits, uint64_t, i),
			 (union alloc_cookie){ .kind = CALL_EXIT, .is_stepped = true });
	for (size_t i = 0; i < choice->count; i++) {
		uint64_t offset = choice->functions[i].offset;
		union alloc_cookie cookie = {
			.kind = choice->kinds[i],
			.is_stepped = choice->functions[i].is_stepped,
			.before_bytes = offset - choice->start,
			.after_bytes = choice->end - offset,
		};

		add_site(&allocator->calls, offset, cookie);
		if (follows_frees && cookie.kind != CALL_NEW && cookie.kind < CALL_MUNMAP)
			add_site(&allocator->returns, offset, cookie);
	}
	return allocator;
}

int allocator_find(struct worker *worker, const struct worker_file *file, bool follows_frees,
		   struct allocator **ret, struct error *err)
{
	g_autoptr(GArray) exits = g_array_new(false, false, sizeof(uint64_t));
	struct function_extent extents[N_SYMBOLS + 1];
	struct choice choice;
	int r = locate(worker, file, extents, err);

	*ret = NULL;
	if (r < 0)
		return r;
	choose(extents, follows_frees, &choice);
	if (!choice.count)
		return 0;
	r = exits_request(worker, file, choice.functions, choice.count, exits, err);
	if (r == 0)
		*ret = allocator_new(&choice, exits, follows_frees);
	return r;
}

void allocator_free(struct allocator *allocator)
{
	g_free(allocator);
}

static struct uprobe_sites sites_of(const struct site_list *list, bool are_returns)
{
	return (struct uprobe_sites){
		-1, -1, are_returns, list->count, list->offsets, list->cookies
	};
}

struct uprobe_sites allocator_calls(const struct allocator *allocator)
{
	return sites_of(&allocator->calls, false);
}

struct uprobe_sites allocator_returns(const struct allocator *allocator)
{
	return sites_of(&allocator->returns, true);
}
