/* CPython's three formats for the table that leads from an instruction to its line. */
#pragma once

#include <stdint.h>

#include "bpf/runtimes/python.h"

/* `instruction` is as in a struct record_python. 0 if the table gives it no line. */
uint32_t python_line(const struct python_code *code, int64_t instruction);
