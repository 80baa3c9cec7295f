#include "exporter/sources/pmu/libpfm.h"

#include <errno.h>
#include <glib.h>

static GMutex lock;
static void *library;

int libpfm_load(struct error *err)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);

	if (!library)
		library = dlopen("libpfm.so.4", RTLD_NOW);
	if (!library)
		return error_set(err, -ELIBACC, "%s; install libpfm4", dlerror());

	int r = PFM(pfm_initialize)();

	if (r != PFM_SUCCESS)
		return error_set(err, -EINVAL, "libpfm4 cannot start: %s", PFM(pfm_strerror)(r));
	return 0;
}

void *libpfm_library(void)
{
	return library;
}
