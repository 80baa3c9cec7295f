/* Has a worker look up the symbols of mapped files, in a batch for each file. */
#pragma once

#include "exporter/stacks/file_cache.h"
#include "exporter/stacks/symbol_source.h"
#include "exporter/symbolize/symbolize.h"

struct file_symbols;

struct file_symbols *file_symbols_new(struct file_cache *files, struct debug_sources debug_sources);
/* Call this after file_cache_stop(), which ends the jobs, and before file_cache_free(). */
void file_symbols_free(struct file_symbols *symbols);

struct symbol_source file_symbols_source(struct file_symbols *symbols);
