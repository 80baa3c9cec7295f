/*
 * Newer kernels have one link for many uprobes, which needs only CAP_BPF and CAP_PERFMON and
 * detaches at once. Older ones need a perf event for each function, and CAP_SYS_ADMIN for that.
 */
#include "exporter/sources/alloc/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "exporter/base/cleanup.h"

/* BPF_TRACE_UPROBE_MULTI and its part of `union bpf_attr`, which Linux 6.1's headers lack. */
#define ATTACH_UPROBE_MULTI ((enum bpf_attach_type)48)

/* BPF_F_UPROBE_MULTI_RETURN, and also the bit `retprobe` of a perf event. */
#define RETURN_FLAG 1

struct multi_link {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	const char *path;
	const uint64_t *offsets, *reference_counters, *cookies;
	uint32_t count, flags;
	int32_t pid;
	uint32_t padding;
};

struct link {
	int fd;
	const void *owner;
};

static GArray *links_new(void)
{
	GArray *links = g_array_new(false, false, sizeof(struct link));

	g_array_set_clear_func(links, (GDestroyNotify)fd_clear);
	return links;
}

static int link_many(int32_t pid, const char *path, const struct uprobe_sites *sites)
{
	struct multi_link link = {
		.program_fd = sites->program_fd,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = path,
		.offsets = sites->offsets,
		.cookies = sites->cookies,
		.count = sites->count,
		.flags = sites->are_returns ? RETURN_FLAG : 0,
		.pid = pid,
	};
	int fd = syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof(link));

	return fd < 0 ? -errno : fd;
}

/*
 * A kernel with multi-uprobe links gets as far as refusing a directory. The first such kernels
 * probed only one thread of a process. Those that probe all threads refuse a negative pid first.
 */
static bool has_multi_links(void)
{
	const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);
	AUTO_CLOSE int fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing,
					  G_N_ELEMENTS(nothing), &options);
	const struct uprobe_sites site = { fd, .count = 1, .offsets = &(uint64_t){ 0 } };

	return link_many(0, "/", &site) == -EBADF && link_many(-1, "/", &site) == -EINVAL;
}

int uprobes_init(struct uprobes *uprobes, struct bpf_object *object, const char *sysfs)
{
	g_autofree char *path = g_strconcat(sysfs, "/bus/event_source/devices/uprobe/type", NULL);
	g_autofree char *type = NULL;

	*uprobes = (struct uprobes){ .pmu = -1, .links = links_new() };
	if (has_multi_links()) {
		for (struct bpf_program *each = NULL;
		     (each = bpf_object__next_program(object, each));)
			if (bpf_program__type(each) == BPF_PROG_TYPE_KPROBE)
				bpf_program__set_expected_attach_type(each, ATTACH_UPROBE_MULTI);
		return 0;
	}
	if (!g_file_get_contents(path, &type, NULL, NULL))
		return -EOPNOTSUPP;
	uprobes->pmu = (int)g_ascii_strtoll(type, NULL, 10);
	return 0;
}

unsigned int uprobes_cost(const struct uprobes *uprobes, const struct uprobe_sites *sites)
{
	return uprobes->pmu < 0 ? MIN(sites->count, 1) : sites->count;
}

unsigned int uprobes_count(struct uprobes *uprobes)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&uprobes->lock);

	return uprobes->links ? uprobes->links->len : 0;
}

/* The link keeps the event alive. */
static int link_one(const struct uprobes *uprobes, uint32_t pid, const char *path,
		    const struct uprobe_sites *sites, unsigned int index)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = uprobes->pmu,
		.uprobe_path = (uintptr_t)path,
		.config = sites->are_returns ? RETURN_FLAG : 0,
		.probe_offset = sites->offsets[index],
	};
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = sites->cookies[index]);
	AUTO_CLOSE int fd = syscall(SYS_perf_event_open, &attr, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : bpf_link_create(sites->program_fd, fd, BPF_PERF_EVENT, &options);
}

static bool keep(struct uprobes *uprobes, int *fd, const void *owner)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&uprobes->lock);

	if (!uprobes->links)
		return false;
	g_array_append_vals(uprobes->links, &(struct link){ g_steal_fd(fd), owner }, 1);
	return true;
}

static bool is_closed(struct uprobes *uprobes)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&uprobes->lock);

	return !uprobes->links;
}

int uprobes_attach(struct uprobes *uprobes, uint32_t pid, const struct uprobe_sites *sites,
		   const void *owner)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", sites->file_fd);

	if (is_closed(uprobes))
		return -ECANCELED;
	for (unsigned int i = 0; i < uprobes_cost(uprobes, sites); i++) {
		AUTO_CLOSE int fd = uprobes->pmu < 0 ? link_many((int32_t)pid, path, sites) :
						       link_one(uprobes, pid, path, sites, i);

		if (fd < 0)
			return fd;
		if (!keep(uprobes, &fd, owner))
			return -ECANCELED;
	}
	return 0;
}

int uprobes_explain(struct error *err, int r, const char *what)
{
	if (r == -EACCES || r == -EPERM)
		return error_set(
			err, -EOPNOTSUPP,
			"cannot attach uprobes: before Linux 6.10 they need CAP_SYS_ADMIN; grant it, and run without --privileges.minimal");
	return error_set(err, -EOPNOTSUPP, "cannot attach uprobes to %s: %s", what, g_strerror(-r));
}

void uprobes_detach(struct uprobes *uprobes, const void *owner)
{
	/* Closing them is slow, so it comes after the lock is released. */
	g_autoptr(GArray) taken = links_new();

	g_mutex_lock(&uprobes->lock);
	for (guint i = uprobes->links ? uprobes->links->len : 0; i--;) {
		struct link *link = &g_array_index(uprobes->links, struct link, i);

		if (link->owner != owner)
			continue;
		g_array_append_vals(taken, &(struct link){ g_steal_fd(&link->fd), owner }, 1);
		g_array_remove_index_fast(uprobes->links, i);
	}
	g_mutex_unlock(&uprobes->lock);
}

void uprobes_close(struct uprobes *uprobes)
{
	g_mutex_lock(&uprobes->lock);

	GArray *links = g_steal_pointer(&uprobes->links);

	g_mutex_unlock(&uprobes->lock);
	g_clear_pointer(&links, g_array_unref);
}
