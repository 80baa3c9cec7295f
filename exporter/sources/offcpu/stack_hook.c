#include "exporter/sources/offcpu/stack_hook.h"

#include <bpf/bpf.h>
#include <glib.h>
#include <sys/utsname.h>

#include "bpf/offcpu/offcpu.h"
#include "exporter/base/cleanup.h"

static bool has_tracepoint(const char *name)
{
	return libbpf_find_vmlinux_btf_id(name, BPF_TRACE_RAW_TP) > 0;
}

/* Only x86 traces the interrupt. PREEMPT_RT leaves its work to a thread, and Xen PV has its own. */
enum stack_hook stack_hook_choose(const char *sysfs)
{
	g_autofree char *xen = g_build_filename(sysfs, "hypervisor/guest_type", NULL);
	g_autofree char *guest_type = NULL;
	struct utsname system;

	uname(&system);
	g_file_get_contents(xen, &guest_type, NULL, NULL);
	if (g_str_equal(system.machine, "x86_64") && !strstr(system.version, "PREEMPT_RT") &&
	    g_strcmp0(guest_type, "PV\n") != 0 && has_tracepoint("irq_work_entry"))
		return HOOK_INTERRUPT;
	return has_tracepoint("sched_exit_tp") ? HOOK_TRACEPOINT : HOOK_KPROBE;
}

/* Stores them in one call, since the kernel waits for an RCU grace period after each. */
int stack_hook_make_doorbells(const struct bpf_map *doorbells)
{
	__u32 n_cpus = bpf_map__max_entries(doorbells), n_made = 0;
	g_autofree __u32 *cpus = g_new(__u32, n_cpus);
	g_autofree int *fds = g_new(int, n_cpus);
	int r = 0;

	for (; r == 0 && n_made < n_cpus; n_made++) {
		cpus[n_made] = n_made;
		fds[n_made] = bpf_map_create(MAP_TYPE_USER_RINGBUF, "doorbell", 0, 0, getpagesize(),
					     NULL);
		r = MIN(fds[n_made], 0);
	}
	r = r ?: bpf_map_update_batch(bpf_map__fd(doorbells), cpus, fds, &n_cpus, NULL);
	while (n_made)
		fd_clear(&fds[--n_made]);
	return r;
}
