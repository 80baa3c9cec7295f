#include "exporter/worker/meter.h"

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct meter {
	GMutex lock;
	GHashTable *pids;
	double cpu_seconds;
};

struct meter *meter_new(void)
{
	struct meter *meter = g_atomic_rc_box_new0(struct meter);

	g_mutex_init(&meter->lock);
	meter->pids = g_hash_table_new(NULL, NULL);
	return meter;
}

struct meter *meter_ref(struct meter *meter)
{
	return g_atomic_rc_box_acquire(meter);
}

static void meter_clear(gpointer data)
{
	struct meter *meter = data;

	g_hash_table_unref(meter->pids);
	g_mutex_clear(&meter->lock);
}

void meter_unref(struct meter *meter)
{
	g_atomic_rc_box_release_full(meter, meter_clear);
}

static gboolean is_reaped(gpointer pid, gpointer value G_GNUC_UNUSED, gpointer data G_GNUC_UNUSED)
{
	return waitid(P_PID, GPOINTER_TO_INT(pid), &(siginfo_t){}, WEXITED | WNOHANG | WNOWAIT) < 0;
}

void meter_add(struct meter *meter, pid_t pid)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&meter->lock);

	g_hash_table_foreach_remove(meter->pids, is_reaped, NULL);
	g_hash_table_add(meter->pids, GINT_TO_POINTER(pid));
}

static void add_process(gpointer pid, gpointer value G_GNUC_UNUSED, gpointer data)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/statm", GPOINTER_TO_INT(pid));
	struct meter_reading *reading = data;
	unsigned long resident, shared;
	g_autofree char *text = NULL;
	struct timespec used;
	clockid_t clock;

	if (clock_getcpuclockid(GPOINTER_TO_INT(pid), &clock) == 0 &&
	    clock_gettime(clock, &used) == 0)
		reading->cpu_seconds += used.tv_sec + used.tv_nsec / 1e9;
	if (g_file_get_contents(path, &text, NULL, NULL) &&
	    sscanf(text, "%*u %lu %lu", &resident, &shared) == 2)
		reading->private_bytes += (resident - shared) * getpagesize();
}

/* A process that is reaped during the reading may be missed, but is never counted twice. */
struct meter_reading meter_read(struct meter *meter)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&meter->lock);
	struct rusage reaped;

	getrusage(RUSAGE_CHILDREN, &reaped);

	struct meter_reading reading = {
		.cpu_seconds = reaped.ru_utime.tv_sec + reaped.ru_stime.tv_sec +
			       (reaped.ru_utime.tv_usec + reaped.ru_stime.tv_usec) / 1e6,
	};

	g_hash_table_foreach_remove(meter->pids, is_reaped, NULL);
	g_hash_table_foreach(meter->pids, add_process, &reading);
	reading.cpu_seconds = meter->cpu_seconds = MAX(meter->cpu_seconds, reading.cpu_seconds);
	return reading;
}
