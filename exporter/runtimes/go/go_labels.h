/* Finds where a Go program keeps its goroutines' pprof labels. */
#pragma once

#include "exporter/base/elf_file.h"

/* Sets a `struct go_label_layout`. False unless it is a Go program that can set labels. */
bool go_find_labels(const struct elf_file *file, uint64_t *ret_data);
