/* Finds what a walk needs in the file of a Ruby interpreter, which may be stripped. */
#pragma once

#include "bpf/runtimes/ruby.h"
#include "exporter/base/elf_file.h"

/* Fills in `ret`, but for its layout. Returns 0, or an error that says what is missing. */
int ruby_file_examine(const struct elf_file *file, struct interpreter *ret, struct error *err);
