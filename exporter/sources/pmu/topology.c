#include "exporter/sources/pmu/topology.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_CPUS 16384

/* The file holds a list such as "0-3,8". */
static bool read_cpu_list(const char *path, GArray *members)
{
	g_autofree char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return false;
	for (char *at = text; g_ascii_isdigit(*at); at += *at == ',') {
		unsigned long first = strtoul(at, &at, 10);
		unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

		while (members->len <= MIN(last, MAX_CPUS - 1)) {
			bool member = members->len >= first;

			g_array_append_val(members, member);
		}
	}
	return members->len > 0;
}

int topology_online_cpus(const char *sysfs, GArray *ret_online, struct error *err)
{
	g_autofree char *path = g_build_filename(sysfs, "devices/system/cpu/online", NULL);

	if (!read_cpu_list(path, ret_online))
		return error_set(err, -ENOENT,
				 "cannot read a list of CPUs from %s; check --path.sysfs", path);
	return 0;
}

uint32_t topology_hybrid_pmu(const char *sysfs, unsigned int cpu)
{
	g_autofree char *devices = g_build_filename(sysfs, "bus/event_source/devices", NULL);
	g_autoptr(GDir) dir = g_dir_open(devices, 0, NULL);

	/* On arm64 the PMUs have other names, and the kernel finds the right one itself. */
	for (const char *name; dir && (name = g_dir_read_name(dir));) {
		if (!g_str_has_prefix(name, "cpu_"))
			continue;

		g_autofree char *cpus_path = g_build_filename(devices, name, "cpus", NULL);
		g_autofree char *type_path = g_build_filename(devices, name, "type", NULL);
		g_autoptr(GArray) members = g_array_new(false, false, sizeof(bool));
		g_autofree char *type = NULL;

		if (read_cpu_list(cpus_path, members) && cpu < members->len &&
		    g_array_index(members, bool, cpu) &&
		    g_file_get_contents(type_path, &type, NULL, NULL))
			return strtoul(type, NULL, 10);
	}
	return 0;
}
