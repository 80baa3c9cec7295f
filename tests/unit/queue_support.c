#include "tests/unit/queue_support.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/unit/unit.h"

/* Only a test that has failed waits this long. */
#define HANG_SECONDS 30

static int64_t clock_ns = 1000 * NS_PER_SECOND;
static _Thread_local int64_t step_ns;

static GMutex gates_lock;
static GCond gate_opened;

int64_t test_clock_ns(void)
{
	return __atomic_add_fetch(&clock_ns, step_ns, __ATOMIC_SEQ_CST);
}

void test_clock_advance(int64_t ns)
{
	__atomic_add_fetch(&clock_ns, ns, __ATOMIC_SEQ_CST);
}

void test_clock_set_step(int64_t ns)
{
	step_ns = ns;
}

static uint64_t own_tenant(void *context G_GNUC_UNUSED, uint64_t cgroup_id)
{
	return cgroup_id;
}

struct work_queue_options test_queue_options(void)
{
	return (struct work_queue_options){
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.now_ns = test_clock_ns,
		.limits = { .max_stuck = 8, .tenant_of = own_tenant },
	};
}

void await_wake(const struct work_queue_options *options)
{
	struct pollfd wake = { .fd = options->wake_fd, .events = POLLIN };
	eventfd_t count;

	assert_int_equal(TEMP_FAILURE_RETRY(poll(&wake, 1, HANG_SECONDS * 1000)), 1);
	eventfd_read(options->wake_fd, &count);
}

void gate_open(struct gate *gate)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&gates_lock);

	gate->is_open = true;
	g_cond_broadcast(&gate_opened);
}

void gate_wait(const struct gate *gate)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&gates_lock);
	int64_t deadline_us = g_get_monotonic_time() + HANG_SECONDS * G_TIME_SPAN_SECOND;

	while (!gate->is_open)
		if (!g_cond_wait_until(&gate_opened, &gates_lock, deadline_us))
			g_error("a gate was never opened");
}
