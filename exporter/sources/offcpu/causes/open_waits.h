/* Finds out what the waits in progress are for: see bpf/offcpu/wait_owners.bpf.h. */
#pragma once

#include <bpf/libbpf.h>

#include "exporter/sources/offcpu/causes/evidence.h"
#include "exporter/stacks/stacks.h"

struct owner_probes {
	const struct bpf_link *list_pasts;
	const struct bpf_map *wanted_owners;
	bool *lists_owners;
};

/* Adds them and their locks' owners to `threads`, a table of `struct open_thread` by tid. */
void open_waits_read(const struct owner_probes *probes, struct stacks *stacks, GHashTable *threads);
