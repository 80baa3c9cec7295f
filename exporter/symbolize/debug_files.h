/* The daemon opens the files that may hold a binary's debug information, since a worker cannot. */
#pragma once

#include "exporter/base/elf_file.h"
#include "exporter/worker/message.h"
#include "exporter/worker/worker.h"

struct debug_query {
	bool supplement;      /* the file that dwz shares between debug files */
	bool remote;	      /* none of the local files matched, so ask debuginfod */
	const char *build_id; /* in hex, or "" */
	const char *link;     /* from .gnu_debuglink or .gnu_debugaltlink, or "" */
};

/* Whether the build id is hex, and of a length that can be used in a path. */
bool build_id_is_valid(const char *build_id);

/*
 * Adds the candidates to `answer`, the best first, as O_PATH. They are regular files inside the
 * process's root or the host's debug directory, whatever the query says. The worker checks that
 * they match.
 */
void debug_files_open(const struct debug_query *query, const struct worker_file *file,
		      const char *host_directory, struct message *answer);
