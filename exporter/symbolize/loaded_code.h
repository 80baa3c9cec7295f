/* Where the kernel's modules and BPF programs are at this moment. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct loaded_code {
	uint64_t start, end;
	uint64_t identity; /* differs for other code at the same address */
	bool is_bpf;	   /* one function of a program, rather than a module */
};

/* Returns an array sorted by address. Without CAP_SYS_ADMIN it lacks the BPF programs. */
GArray *loaded_code_list(const char *procfs);

/* The element that holds `address`, or NULL. */
const struct loaded_code *loaded_code_at(GArray *list, uint64_t address);

/* The name of a BPF function, which the caller frees. NULL if its program has gone. */
char *loaded_code_bpf_name(const struct loaded_code *code);
