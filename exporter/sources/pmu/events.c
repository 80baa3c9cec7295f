#include "exporter/sources/pmu/events.h"

#include <errno.h>
#include <glib.h>
#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#include "exporter/base/nearest.h"
#include "exporter/sources/pmu/libpfm.h"

#define FLAG "--collector.pmu.events"

/* These go straight to the kernel, so they work on CPUs that are newer than libpfm4. */
static const char *const generic_names[] = {
	[PERF_COUNT_HW_CPU_CYCLES] = "cycles",
	[PERF_COUNT_HW_INSTRUCTIONS] = "instructions",
	[PERF_COUNT_HW_CACHE_REFERENCES] = "cache-references",
	[PERF_COUNT_HW_CACHE_MISSES] = "cache-misses",
	[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = "branches",
	[PERF_COUNT_HW_BRANCH_MISSES] = "branch-misses",
};

bool pmu_event_is_frequent(const struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_SOFTWARE)
		return attr->config == PERF_COUNT_SW_CPU_CLOCK ||
		       attr->config == PERF_COUNT_SW_TASK_CLOCK;
	return attr->type == PERF_TYPE_HARDWARE &&
	       (attr->config == PERF_COUNT_HW_CPU_CYCLES ||
		attr->config == PERF_COUNT_HW_INSTRUCTIONS ||
		attr->config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS ||
		attr->config == PERF_COUNT_HW_REF_CPU_CYCLES);
}

void pmu_known_events(void (*visit)(const pfm_event_info_t *event, void *context), void *context)
{
	for (pfm_pmu_t pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX; pmu++) {
		pfm_pmu_info_t table = { .size = sizeof(table) };
		pfm_event_info_t event = { .size = sizeof(event) };

		if (PFM(pfm_get_pmu_info)(pmu, &table) != PFM_SUCCESS || !table.is_present ||
		    table.type == PFM_PMU_TYPE_UNCORE)
			continue;
		for (int i = table.first_event; i != -1; i = PFM(pfm_get_event_next)(i))
			if (PFM(pfm_get_event_info)(i, PFM_OS_PERF_EVENT, &event) == PFM_SUCCESS)
				visit(&event, context);
	}
}

static void add_name(const pfm_event_info_t *event, void *names)
{
	g_ptr_array_add(names, (char *)event->name);
}

static int refuse_unknown(const char *name, struct error *err)
{
	const char *pmu_end = strstr(name, "::");
	const char *start = pmu_end ? pmu_end + strlen("::") : name;
	g_autofree char *bare = g_strndup(start, strcspn(start, ":"));
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	pmu_known_events(add_name, names);
	g_ptr_array_add(names, NULL);

	g_autofree char *nearest = nearest_names(bare, (const char **)names->pdata, 3);

	return error_set(err, -EINVAL, FLAG ": unknown event \"%s\"; the nearest are %s", name,
			 nearest);
}

static bool is_uncore(int index)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	pfm_pmu_info_t table = { .size = sizeof(table) };

	return PFM(pfm_get_event_info)(index, PFM_OS_PERF_EVENT, &event) == PFM_SUCCESS &&
	       PFM(pfm_get_pmu_info)(event.pmu, &table) == PFM_SUCCESS &&
	       table.type == PFM_PMU_TYPE_UNCORE;
}

static int encode(const char *name, struct perf_event_attr *attr, struct error *err)
{
	pfm_perf_encode_arg_t request = { .attr = attr, .size = sizeof(request) };

	*attr = (struct perf_event_attr){ .size = sizeof(*attr), .type = PERF_TYPE_HARDWARE };
	for (size_t i = 0; i < G_N_ELEMENTS(generic_names); i++) {
		if (strcmp(name, generic_names[i]) == 0) {
			attr->config = i;
			return 0;
		}
	}

	int r = libpfm_load(err);

	if (r < 0)
		return r;
	r = PFM(pfm_get_os_event_encoding)(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
	if (r == PFM_ERR_NOTFOUND)
		return refuse_unknown(name, err);
	if (r != PFM_SUCCESS)
		return error_set(err, -EINVAL, FLAG ": libpfm4 refuses \"%s\": %s", name,
				 PFM(pfm_strerror)(r));
	if (is_uncore(request.idx))
		return error_set(err, -EINVAL,
				 FLAG ": \"%s\" counts for a whole socket, and not for each CPU",
				 name);
	/* A CPU's series covers all that it runs, but libpfm4 leaves out guests unless told. */
	attr->exclude_guest &= strstr(name, ":mh") != NULL;
	return 0;
}

static int add_event(struct pmu_events *events, const char *name, struct error *err)
{
	struct pmu_event *event = &events->items[events->count];

	if (events->count == PMU_MAX_EVENTS)
		return error_set(err, -E2BIG, FLAG ": more than %d events", PMU_MAX_EVENTS);
	if (g_strlcpy(event->name, name, sizeof(event->name)) >= sizeof(event->name))
		return error_set(err, -E2BIG, FLAG ": the name \"%s...\" is too long", event->name);
	for (unsigned int i = 0; i < events->count; i++)
		if (strcmp(events->items[i].name, name) == 0)
			return error_set(err, -EINVAL, FLAG ": \"%s\" is listed twice", name);
	/* perf has this alias for page-faults, and here it would name a second type. */
	if (strcmp(name, "faults") == 0)
		return error_set(err, -EINVAL,
				 FLAG ": \"%s\" is a type of profile: write page-faults", name);
	event->group = events->group_count;
	events->count++;
	return encode(name, &event->attr, err);
}

int pmu_events_parse(const char *list, struct pmu_events *ret, struct error *err)
{
	g_auto(GStrv) items = g_strsplit(list, ",", -1);
	bool in_group = false;

	ret->count = ret->group_count = 0;
	for (char **item = items; *item; item++) {
		char *name = g_strstrip(*item);

		if (!in_group && *name == '{') {
			in_group = true;
			name++;
		}
		if (in_group && g_str_has_suffix(name, "}")) {
			in_group = false;
			name[strlen(name) - 1] = '\0';
		}
		if (!*g_strstrip(name) || strpbrk(name, "{}"))
			return error_set(
				err, -EINVAL,
				FLAG
				": \"%s\" has an empty name or a stray brace; write it as {a,b},c",
				list);

		int r = add_event(ret, name, err);

		if (r < 0)
			return r;
		ret->group_count += !in_group;
	}
	if (in_group)
		return error_set(err, -EINVAL, FLAG ": \"%s\" lacks a closing brace", list);
	if (!ret->count)
		return error_set(err, -EINVAL, FLAG " is empty; --no-collector.pmu counts nothing");
	return 0;
}

bool pmu_event_type(const char *name, struct profile_type *ret)
{
	static const char *const generic[] = {
		"cycles",	    "instructions", "branches",	  "branch-misses",
		"cache-references", "cache-misses", "ref-cycles", NULL,
	};

	*ret = (struct profile_type){
		.name = name,
		.is_hardware = true,
		.ratio_type = g_str_equal(name, "cycles") ? "instructions" : NULL,
	};
	return g_strv_contains(generic, name) || strchr(name, ':');
}
