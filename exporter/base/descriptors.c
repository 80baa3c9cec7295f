#include "exporter/base/descriptors.h"

#include <glib.h>
#include <unistd.h>

unsigned int descriptors_allowed(enum descriptor_share share, unsigned int most)
{
	long allowed = sysconf(_SC_OPEN_MAX) * share / 64;

	return CLAMP(allowed, 1, most);
}
