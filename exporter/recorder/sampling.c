/* The recorder as the BPF collectors see it. */
#include "exporter/sources/sampling.h"

#include "exporter/probes/access.h"
#include "exporter/recorder/internal.h"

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

struct kernel_symbols *sampling_kernel_symbols(const struct collector_host *host)
{
	return stacks_kernel_symbols(stacks_of(host));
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

char *sampling_cgroup_path(const void *host, uint64_t id)
{
	return cgroup_path_read(stacks_probes(stacks_of(host)), id);
}

void sampling_diagnose(const struct collector_host *host, struct collector_report *report)
{
	const char *hidden =
		"the kernel hides its addresses: grant CAP_SYSLOG, with kernel.kptr_restrict below 2";
	uint64_t start, end;
	bool named =
		kernel_symbols_find_range(sampling_kernel_symbols(host), "schedule", &start, &end);

	collector_report_add(report, "seeing every process",
			     access_namespace_problem(collector_flag(host, "path.procfs")));
	collector_report_add(report, "reading other processes' programs",
			     access_capability_problem());
	collector_report_add(report, "reading user stacks in the kernel", access_kernel_problem());
	collector_report_add(report, "names of kernel frames", named ? NULL : hidden);
}
