/* The recorder as the BPF collectors see it. */
#include "collectors/sampling.h"

#include <fcntl.h>
#include <sys/capability.h>
#include <sys/stat.h>

#include "exporter/recorder/internal.h"

/* The kernel gives the first pid namespace this inode, always. */
#define HOST_PID_NAMESPACE 0xEFFFFFFCU

static struct stacks *stacks_of(const struct collector_host *host)
{
	return recorder_stacks(host_recorder(host));
}

int sampling_share(const struct collector_host *host, struct bpf_object *object,
		   struct settings *ret_settings, struct error *err)
{
	int r = recorder_load(host_recorder(host), err);

	return r < 0 ? r : probes_share(stacks_probes(stacks_of(host)), object, ret_settings, err);
}

int sampling_explain(struct error *err, int r, const char *what)
{
	return probes_explain(err, r, what);
}

struct kernel_names *sampling_kernel_names(const struct collector_host *host)
{
	return stacks_kernel_names(stacks_of(host));
}

void sampling_add_source(const struct collector_host *host, const struct sample_source *source)
{
	stream_add_source(recorder_stream(host_recorder(host)), source);
}

enum sample_type sampling_add_type(const struct collector_host *host, const char *name)
{
	enum sample_type type = probes_add_type(stacks_probes(stacks_of(host)), name);

	sampling_add_source(host, &(struct sample_source){ .type = type });
	return type;
}

char *sampling_cgroup_path(const struct collector_host *host, uint64_t id)
{
	return cgroup_path_read(stacks_probes(stacks_of(host)), id);
}

static bool capable(cap_value_t capability)
{
	cap_flag_value_t value = CAP_CLEAR;
	cap_t own = cap_get_proc();

	cap_get_flag(own, capability, CAP_EFFECTIVE, &value);
	cap_free(own);
	return value == CAP_SET;
}

static bool sees_all_processes(const struct collector_host *host)
{
	g_autofree char *path =
		g_strconcat(collector_flag(host, "path.procfs"), "/self/ns/pid", NULL);
	struct stat namespace;

	return stat(path, &namespace) == 0 && namespace.st_ino == HOST_PID_NAMESPACE;
}

void sampling_diagnose(const struct collector_host *host, struct collector_report *report)
{
	bool reads_files = capable(CAP_SYS_PTRACE) &&
			   (capable(CAP_CHECKPOINT_RESTORE) || capable(CAP_SYS_ADMIN)) &&
			   (capable(CAP_DAC_READ_SEARCH) || capable(CAP_DAC_OVERRIDE));
	uint64_t start, end;

	collector_report_add(
		report, "seeing every process",
		sees_all_processes(host) ?
			NULL :
			"the daemon is not in the host's pid namespace: run its container with --pid=host, or hostPID");
	collector_report_add(
		report, "reading other processes' programs",
		reads_files ?
			NULL :
			"their stacks can be broken and unnamed: grant CAP_SYS_PTRACE, CAP_CHECKPOINT_RESTORE and CAP_DAC_READ_SEARCH");
	collector_report_add(
		report, "names of kernel frames",
		kernel_names_range(sampling_kernel_names(host), "schedule", &start, &end) ?
			NULL :
			"the kernel hides its addresses: grant CAP_SYSLOG, with kernel.kptr_restrict below 2");
}
