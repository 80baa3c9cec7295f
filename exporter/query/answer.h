/* What a request for a profile found. */
#pragma once

#include "exporter/model/profile.h"

struct profile_answer {
	struct profile *profile;
	struct profile *base; /* to be subtracted, or NULL */
	struct event stall;   /* the one wait that `profile` shows, if it has labels */
	bool coarsened;	      /* the profiles have less detail than their format can hold */
	bool filtered;	      /* the request had a filter */
	char *remark;	      /* one more note, or NULL */

	/* Beside a table of cycles, the instructions of the same windows. Else NULL. */
	struct profile *instructions;
	struct selection instructions_selection;
};

void profile_answer_free(struct profile_answer *answer);
DEFINE_AUTO(struct profile_answer, profile_answer_free)

/* What the base's values are multiplied by, so that it is as long as the profile. */
double profile_answer_base_scale(const struct profile_answer *answer);
