#include "exporter/sources/alloc/own_heaps.h"

#include <string.h>

static const struct {
	const char *pattern; /* of the file's name */
	const char *objects;
	const char *when_mapped; /* what a probe on mmap() sees of them, if anything */
} runtimes[] = {
	{ "^libjvm\\.so", "Java's objects",
	  "the JVM's own memory and direct buffers, and the heap as it is enlarged" },
	{ "^(lib)?node(js|\\.so|$)", "JavaScript's objects", NULL },
	{ "^(lib)?python3", "Python's objects of up to 512 bytes",
	  "larger ones, and each new arena for small ones, under the code that needed it" },
	{ "^libcoreclr\\.so", ".NET's objects", NULL },
};

unsigned int own_heap_of(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		if (g_regex_match_simple(runtimes[i].pattern, strrchr(path, '/') + 1, G_REGEX_RAW,
					 0))
			return 1U << i;
	return 0;
}

void own_heaps_describe(unsigned int heaps, bool sees_mappings, GString *out)
{
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		if (heaps & 1U << i)
			g_string_append_printf(out, " %s are not seen, only %s.",
					       runtimes[i].objects,
					       (sees_mappings ? runtimes[i].when_mapped : NULL) ?:
						       "what is taken from malloc");
}
