#include "exporter/sources/pmu/group.h"

#include <errno.h>
#include <glib.h>
#include <math.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "exporter/base/cleanup.h"
#include "exporter/sources/pmu/period.h"

#define READ_FORMAT \
	(PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

struct reading {
	uint64_t count;
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t values[PMU_MAX_EVENTS];
};

struct pmu_group *pmu_group_new(const struct pmu_events *events, unsigned int index)
{
	const struct pmu_event *first = events->items, *end = events->items + events->count;
	unsigned int count = 0;

	while (first->group != index)
		first++;
	while (first + count < end && first[count].group == index)
		count++;

	struct pmu_group *group = g_malloc0(sizeof(*group) + count * sizeof(*group->counters));

	group->leader_fd = -1;
	group->count = count;
	for (unsigned int i = 0; i < count; i++)
		group->counters[i] =
			(struct pmu_counter){ .event = first + i, .fd = -1, .link_fd = -1 };
	return group;
}

void pmu_group_free(struct pmu_group *group)
{
	if (group)
		pmu_group_close(group);
	g_free(group);
}

/* Apple's PMUs refuse an event that would count in guests. */
static int open_event(struct perf_event_attr attr, unsigned int cpu, int leader_fd)
{
	int fd = syscall(SYS_perf_event_open, &attr, -1, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0 || errno != EOPNOTSUPP || attr.exclude_guest || attr.exclude_host)
		return fd;
	attr.exclude_guest = 1;
	return syscall(SYS_perf_event_open, &attr, -1, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);
}

/* Some PMUs can count, but have no interrupt to sample with. */
static void open_counter(struct pmu_counter *c, struct perf_event_attr attr, unsigned int cpu,
			 int leader_fd)
{
	attr.sample_period = period_at_open(&attr);
	c->fd = open_event(attr, cpu, leader_fd);
	c->sampling_error = c->fd < 0 ? -errno : 0;
	attr.sample_period = 0;
	if (c->fd < 0)
		c->fd = open_event(attr, cpu, leader_fd);
	c->error = c->fd < 0 ? -errno : 0;
	c->raw = 0;
}

int pmu_group_open(struct pmu_group *group, unsigned int cpu, uint32_t pmu_type)
{
	for (struct pmu_counter *c = group->counters; c < group->counters + group->count; c++) {
		struct perf_event_attr attr = c->event->attr;

		attr.read_format = READ_FORMAT;
		attr.disabled = group->leader_fd < 0;
		if (attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE)
			attr.config |= (uint64_t)pmu_type << PERF_PMU_TYPE_SHIFT;

		open_counter(c, attr, cpu, group->leader_fd);
		if (c->error == -EMFILE || c->error == -ENFILE)
			return c->error;
		if (c->error)
			continue;
		if (group->leader_fd < 0)
			group->leader_fd = c->fd;
		group->needs_pmu |= pmu_event_needs_pmu(&attr);
	}
	group->kernel_enabled_ns = group->kernel_running_ns = 0;
	group->resting = true;
	if (group->leader_fd >= 0)
		pmu_group_set_resting(group, false);
	return 0;
}

void pmu_group_close(struct pmu_group *group)
{
	for (unsigned int i = 0; i < group->count; i++) {
		fd_clear(&group->counters[i].link_fd);
		fd_clear(&group->counters[i].fd);
	}
	group->leader_fd = -1;
	group->needs_pmu = false;
}

/* Each interval is scaled by its own times. Scaling the lifetime totals could go backwards. */
static void add_reading(struct pmu_group *group, const struct reading *reading)
{
	uint64_t enabled_ns = reading->enabled_ns - group->kernel_enabled_ns;
	uint64_t running_ns = reading->running_ns - group->kernel_running_ns;
	const uint64_t *value = reading->values;

	for (struct pmu_counter *c = group->counters; c < group->counters + group->count; c++) {
		if (c->fd < 0)
			continue;
		if (running_ns && *value > c->raw)
			c->total += (double)(*value - c->raw) * enabled_ns / running_ns;
		c->raw = *value++;
	}
	group->kernel_enabled_ns = reading->enabled_ns;
	group->kernel_running_ns = reading->running_ns;
	group->enabled_ns += enabled_ns;
	group->running_ns += running_ns;
	group->waiting_ns = running_ns ? 0 : group->waiting_ns + enabled_ns;
}

static bool read_group(struct pmu_group *group, int64_t elapsed_ns)
{
	struct reading reading;
	unsigned int open = 0;

	for (unsigned int i = 0; i < group->count; i++)
		open += group->counters[i].fd >= 0;
	/* When its CPU goes offline, the kernel breaks up a group and stops its clock for good. */
	if (read(group->leader_fd, &reading, sizeof(reading)) <= 0 || reading.count != open)
		return false;

	int64_t enabled_ns = reading.enabled_ns - group->kernel_enabled_ns;

	add_reading(group, &reading);
	return enabled_ns + NS_PER_MS > elapsed_ns - elapsed_ns / 10;
}

bool pmu_group_update(struct pmu_group *group)
{
	int64_t elapsed_ns = clock_monotonic_ns() - group->updated_ns;

	if (group->leader_fd < 0)
		return true;
	if (group->resting) {
		for (unsigned int i = 0; i < group->count; i++)
			group->counters[i].total += group->counters[i].per_ns * elapsed_ns;
		group->enabled_ns += elapsed_ns;
	} else if (!read_group(group, elapsed_ns)) {
		return false;
	}
	group->updated_ns = clock_monotonic_ns();
	return true;
}

double pmu_group_end_turn(struct pmu_group *group)
{
	double enabled_ns = MAX(group->enabled_ns - group->turn_start_enabled_ns, 1);
	double running_ns = group->running_ns - group->turn_start_running_ns;

	for (struct pmu_counter *c = group->counters; c < group->counters + group->count; c++) {
		if (!group->resting)
			c->per_ns = (c->total - c->turn_start_total) / enabled_ns;
		c->turn_start_total = c->total;
	}
	group->turn_start_enabled_ns = group->enabled_ns;
	group->turn_start_running_ns = group->running_ns;
	return running_ns / enabled_ns;
}

void pmu_group_set_resting(struct pmu_group *group, bool resting)
{
	if (group->resting == resting)
		return;
	/* The group's members follow its leader. If this fails, the next update finds them dead. */
	ioctl(group->leader_fd, resting ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE, 0);
	group->resting = resting;
	group->updated_ns = clock_monotonic_ns();
}

void pmu_group_end_window(struct pmu_group *group)
{
	for (struct pmu_counter *c = group->counters; c < group->counters + group->count; c++) {
		c->last_window = c->total - c->window_start_total;
		c->window_start_total = c->total;
	}
	group->last_window_ns = group->enabled_ns - group->window_start_enabled_ns;
	group->window_start_enabled_ns = group->enabled_ns;
}

static const struct pmu_counter *find_generic(const struct pmu_group *group, enum perf_hw_id id)
{
	for (const struct pmu_counter *c = group->counters; c < group->counters + group->count; c++)
		if (c->fd >= 0 && c->event->attr.type == PERF_TYPE_HARDWARE &&
		    c->event->attr.config == id)
			return c;
	return NULL;
}

double pmu_group_ratio(const struct pmu_group *group, enum perf_hw_id numerator,
		       enum perf_hw_id denominator)
{
	const struct pmu_counter *above = find_generic(group, numerator);
	const struct pmu_counter *below = find_generic(group, denominator);

	if (!above || !below || below->last_window == 0 ||
	    above->event->attr.exclude_user != below->event->attr.exclude_user ||
	    above->event->attr.exclude_kernel != below->event->attr.exclude_kernel)
		return NAN;
	return above->last_window / below->last_window;
}
