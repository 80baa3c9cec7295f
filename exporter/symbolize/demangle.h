/* Turns a linker's symbol into the name that the programmer wrote. */
#pragma once

#include <stddef.h>

/*
 * The length of `symbol` without the suffixes that compilers give to the parts and specialised
 * copies of a function, such as .isra.0 and .cold. They differ from one build to the next.
 */
size_t symbol_stem_length(const char *symbol);

/*
 * Demangles C++, without parameters, and Rust, without hashes. Drops symbol versions, compilers'
 * suffixes and glibc's prefix for internal calls. The caller frees the result.
 */
char *symbol_demangle(const char *symbol);
