#include "exporter/stacks/recent_samples.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "exporter/base/sorted.h"

static int compare(const void *a, const void *b)
{
	const struct recent_sample *x = a, *y = b;

	return COMPARE(x->tid, y->tid) ?: COMPARE(x->time_ns, y->time_ns);
}

GArray *recent_samples_read(const struct probes *probes)
{
	int n_cpus = libbpf_num_possible_cpus();
	g_autofree struct recent_samples *rings = g_new0(struct recent_samples, n_cpus);
	GArray *recent = g_array_new(false, false, sizeof(struct recent_sample));

	bpf_map_lookup_elem(probes_map_fd(probes, "recent_samples"), &(__u32){ 0 }, rings);
	for (int cpu = 0; cpu < n_cpus; cpu++)
		g_array_append_vals(recent, rings[cpu].samples,
				    MIN(rings[cpu].count, RECENT_SAMPLES));
	g_array_sort(recent, compare);
	return recent;
}

static guint count_before(const GArray *recent, uint32_t tid, uint64_t time_ns)
{
	struct recent_sample key = { .time_ns = time_ns, .tid = tid };
	guint low = 0, high = recent->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (compare(&g_array_index(recent, struct recent_sample, middle), &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

guint recent_samples_find(const GArray *recent, uint32_t tid, uint64_t from_ns, uint64_t to_ns,
			  guint *ret_first)
{
	*ret_first = count_before(recent, tid, from_ns);
	return count_before(recent, tid, to_ns) - *ret_first;
}
