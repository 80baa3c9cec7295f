/* Finds the layout of the CPython in a file. Only workers call this. */
#pragma once

#include "bpf/runtimes/python.h"
#include "exporter/base/elf_file.h"

struct python_version {
	bool is_free_threaded;
	struct python_layout layout; /* what all builds of this version share */
	/* From 3.13: where in _Py_DebugOffsets a build gives each of the others. */
	struct python_layout places;
};

/* The addresses are those of _PyRuntime and PyCode_Type, or 0 if the file has no such symbol. */
int python_find_layout(const struct elf_file *file, uint64_t runtime, uint64_t code_type,
		       struct python_layout *ret, struct error *err);
