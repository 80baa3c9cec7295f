/* Runs the unwinder of bpf/unwind/unwind.h in user space, on files and on traced processes. */
#pragma once

#include <glib.h>
#include <libelf.h>
#include <sys/types.h>

#include "bpf/unwind/unwind.h"

#define WORKLOAD(name) "build/workloads/" name

/* A file in memory, where a test may change it. */
struct binary {
	char *bytes;
	size_t size;
};

struct binary binary_load(const char *path);
/* Fails the test unless it gets a well-formed table. */
GBytes *binary_build_table(struct binary binary);

struct unwind_rule table_rule_at(GBytes *table, uint32_t offset);

/* A child process, whose threads are all traced. */
struct tracee {
	pid_t pid;
	int memory_fd;
	GArray *mappings;  /* of struct unwind_code; a key is a file's id, and an index in: */
	GPtrArray *tables; /* of GBytes */
	GPtrArray *paths;

	/* A walk reads its stack a word at a time, so it keeps the latest block. */
	uint64_t block_address; /* 0 if there is none */
	char block[1024];
};

/* `command` is split at spaces. It is left stopped at its first instruction. */
struct tracee *tracee_start(const char *command);
void tracee_free(struct tracee *tracee);

/* Runs a new tracee up to its program's own first instruction. Only on x86-64. */
void tracee_run_to_entry(struct tracee *tracee);

void tracee_read_registers(pid_t thread, struct unwind_walk *walk);

/* Walks a stopped thread's stack to its end. */
void tracee_walk(struct tracee *tracee, pid_t thread, struct unwind_walk *ret);

/* The path of a frame's file, or "" if it has none. */
const char *tracee_frame_path(const struct tracee *tracee, uint64_t frame);
uint64_t tracee_frame_address(const struct tracee *tracee, uint64_t frame);
void tracee_print_walk(const struct tracee *tracee, const struct unwind_walk *walk);

/*
 * Lets it run, and stops one of its running threads again and again. `visit` gets each, and
 * returns whether to go on. The tracee is left to be freed.
 */
void tracee_sample(struct tracee *tracee, bool (*visit)(struct tracee *, pid_t thread, void *data),
		   void *data);

/* Runs one instruction of a stopped thread, or delivers a signal if that is not 0. */
void tracee_step(pid_t thread, int signal);
