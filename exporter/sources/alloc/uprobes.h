/*
 * Puts a BPF program on functions of one file in one process. No other process that maps the file
 * gets a breakpoint.
 */
#pragma once

#include <bpf/libbpf.h>
#include <cpulens/collector.h>
#include <glib.h>
#include <stdbool.h>

struct uprobes {
	int pmu; /* the type of perf events that are uprobes, or -1 where one link does all */
	GMutex lock;
	GArray *links; /* under the lock; NULL once closed */
};

struct uprobe_sites {
	int program_fd, file_fd;
	bool are_returns; /* the program runs as those functions return */
	unsigned int count;
	const uint64_t *offsets, *cookies;
};

/* Chooses a way for this kernel, before `object` is loaded. -EOPNOTSUPP if it has none. */
int uprobes_init(struct uprobes *uprobes, struct bpf_object *object, const char *sysfs);

/* How many descriptors they hold. Each takes a while to close. Any thread may ask. */
unsigned int uprobes_count(struct uprobes *uprobes);
/* How many descriptors uprobes_attach() would add. */
unsigned int uprobes_cost(const struct uprobes *uprobes, const struct uprobe_sites *sites);

/* -ECANCELED once they are closed. Each probe keeps the file's mount busy. */
int uprobes_attach(struct uprobes *uprobes, uint32_t pid, const struct uprobe_sites *sites,
		   const void *owner);
/* Explains why uprobes_attach() failed for `what`, and returns -EOPNOTSUPP. */
int uprobes_explain(struct error *err, int r, const char *what);
void uprobes_detach(struct uprobes *uprobes, const void *owner);

/* Detaches all, though another thread is attaching. Perf events take tens of milliseconds each. */
void uprobes_close(struct uprobes *uprobes);
