#include "exporter/stacks/file_maps.h"

#include <bpf/bpf.h>

struct file_maps {
	struct file_probes interface;
	struct probes *probes;
	struct table_uploader *uploader;
	int wanted_fd;
};

static struct file_maps *maps_of(struct file_probes *probes)
{
	return (struct file_maps *)probes;
}

static bool find_mapping(struct file_probes *probes, const struct task_ref *task, uint64_t address,
			 struct mapping *ret)
{
	return probes_find_mapping(maps_of(probes)->probes, task, address, ret);
}

static void request_user(struct file_probes *probes, uint64_t key, uint64_t except_cgroup_id)
{
	struct wanted_file wanted = { .except_cgroup_id = except_cgroup_id };

	bpf_map_update_elem(maps_of(probes)->wanted_fd, &key, &wanted, 0);
}

static void cancel_request(struct file_probes *probes, uint64_t key)
{
	bpf_map_delete_elem(maps_of(probes)->wanted_fd, &key);
}

static void add_table(struct file_probes *probes, struct file *file)
{
	table_uploader_add(maps_of(probes)->uploader, file);
}

static void remove_table(struct file_probes *probes, uint64_t key)
{
	table_uploader_remove(maps_of(probes)->uploader, key);
}

static void count_limit(struct file_probes *probes, enum limit limit)
{
	probes_count_limit(maps_of(probes)->probes, limit);
}

struct file_probes *file_maps_new(struct probes *probes, struct table_uploader *uploader)
{
	struct file_maps *maps = g_new(struct file_maps, 1);

	*maps = (struct file_maps){
		.interface = { find_mapping, request_user, cancel_request, add_table, remove_table,
			       count_limit },
		.probes = probes,
		.uploader = uploader,
		.wanted_fd = probes_map_fd(probes, "wanted_files"),
	};
	return &maps->interface;
}
