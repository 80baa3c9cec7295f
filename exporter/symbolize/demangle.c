#include "exporter/symbolize/demangle.h"

#include <glib.h>
#include <stdbool.h>

/* Debian and Arch give libiberty a folder, and Fedora does not. */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

/* The demangler's stack grows with the symbol. Its own limit of 1 kB is too low for real C++. */
#define MANGLED_MAX_BYTES 8192

static bool is_suffix(const char *word, size_t length)
{
	static const char *const suffixes[] = {
		"cold",	    "constprop", "isra",	"llvm",	  "localalias",
		"lto_priv", "part",	 "specialized", "__part", "__uniq",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
		if (strlen(suffixes[i]) == length && memcmp(word, suffixes[i], length) == 0)
			return true;
	return false;
}

size_t symbol_stem_length(const char *symbol)
{
	size_t stem = strlen(symbol), end = stem;
	const char *dot;

	while ((dot = memrchr(symbol, '.', end)) && dot > symbol) {
		size_t length = symbol + end - (dot + 1);

		end = dot - symbol;
		if (is_suffix(dot + 1, length))
			stem = end;
		else if (strspn(dot + 1, "0123456789") != length)
			break;
	}
	return stem;
}

char *symbol_demangle(const char *symbol)
{
	if (g_str_has_prefix(symbol, "__GI_"))
		symbol += strlen("__GI_");

	g_autofree char *plain = g_strndup(symbol, MIN(strcspn(symbol, "@"), MANGLED_MAX_BYTES));

	plain[symbol_stem_length(plain)] = '\0';
	return cplus_demangle(plain, DMGL_AUTO | DMGL_NO_RECURSE_LIMIT) ?: g_steal_pointer(&plain);
}
