#include "exporter/base/capability.h"

#include <errno.h>
#include <sys/prctl.h>

bool capability_held(cap_value_t capability)
{
	cap_flag_value_t value = CAP_CLEAR;
	cap_t own = cap_get_proc();

	cap_get_flag(own, capability, CAP_EFFECTIVE, &value);
	cap_free(own);
	return value == CAP_SET;
}

int capabilities_restrict(uint64_t mask)
{
	cap_t own = cap_get_proc();

	for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
		if (mask >> capability & 1)
			continue;
		/* Without CAP_SETPCAP this fails, and no_new_privs alone restricts exec. */
		cap_drop_bound(capability);
		cap_set_flag(own, CAP_EFFECTIVE, 1, &capability, CAP_CLEAR);
		cap_set_flag(own, CAP_PERMITTED, 1, &capability, CAP_CLEAR);
		cap_set_flag(own, CAP_INHERITABLE, 1, &capability, CAP_CLEAR);
	}

	int r = cap_set_proc(own) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ? -errno :
											  0;

	cap_free(own);
	return r;
}
