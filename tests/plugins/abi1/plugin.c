/*
 * A plugin of ABI 1, built against an unchanged copy of that ABI's header. Its descriptor ends
 * where an unreadable page begins, so the daemon crashes if it reads past the end.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cpulens/collector.h"

#define LARGEST_PAGE_BYTES 65536
#define DESCRIPTOR_OFFSET 65456
#define TEXT(number) #number
#define EXPANDED_TEXT(number) TEXT(number)

_Static_assert(DESCRIPTOR_OFFSET + sizeof(struct collector) == LARGEST_PAGE_BYTES, "at the end");

static char pages[2][LARGEST_PAGE_BYTES] __attribute__((used, aligned(LARGEST_PAGE_BYTES)));

__asm__(".globl cpulens_collector\n"
	".set cpulens_collector, pages + " EXPANDED_TEXT(DESCRIPTOR_OFFSET));

static const struct metric_family families[] = {
	{
		.name = "old_cgroup_max",
		.type = METRIC_GAUGE,
		.help = "What the host says.",
		.labels = { "procfs", "scope" },
	},
	{ 0 },
};

static int old_open(const struct collector_host *host, void **ret_state, struct error *err)
{
	const struct cgroup_mounts *mounts;

	*ret_state = (void *)host;
	return collector_cgroup_mounts(host, &mounts, err);
}

static int old_collect(void *host, struct metric_sink *sink,
		       struct error *err __attribute__((unused)))
{
	const char *scope = collector_cgroup_scope(host, "/") == CGROUP_TARGET ? "target" : "other";

	metric_add(sink, 0, METRIC_LABELS(collector_flag(host, "path.procfs"), scope),
		   collector_flag_number(host, "collector.cgroup.max"));
	return 0;
}

static void old_close(void *state __attribute__((unused)))
{
	log_at(LOG_LEVEL_INFO, "old has closed");
}

/* LeakSanitizer reads all global variables at exit. */
static void remove_guard(void)
{
	mprotect(pages[1], LARGEST_PAGE_BYTES, PROT_READ);
}

__attribute__((constructor)) static void place_descriptor(void)
{
	const struct collector descriptor = {
		.abi = COLLECTOR_ABI,
		.name = "old",
		.families = families,
		.open = old_open,
		.collect = old_collect,
		.close = old_close,
	};

	memcpy(pages[0] + DESCRIPTOR_OFFSET, &descriptor, sizeof(descriptor));
	if (mprotect(pages[1], LARGEST_PAGE_BYTES, PROT_NONE) < 0)
		abort();
	atexit(remove_guard);
}
