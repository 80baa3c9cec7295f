/* What a request for a profile found. */
#pragma once

#include "exporter/model/profile.h"

struct profile_answer {
	struct profile *profile;
	struct profile *base; /* to be subtracted, or NULL */
	struct event stall;   /* the one that `profile` shows, if it has labels */
	bool coarsened;	      /* the profiles had no room for lines, and have DETAIL_FUNCTIONS */
	bool without_tids;    /* they had room for all but LABEL_TID */
	bool filtered;	      /* the request had a filter */
	char *remark;	      /* one more note, or NULL */

	/* The `ratio_type` of the same windows: instructions, for a table of cycles. Else NULL. */
	struct profile *instructions;
	struct selection instructions_selection;

	struct selection turn_selection; /* that of `profile`, for a busy stall */
};

void profile_answer_free(struct profile_answer *answer);
DEFINE_AUTO(struct profile_answer, profile_answer_free)

/* The factor that scales the base to the length of the profile. */
double profile_answer_base_scale(const struct profile_answer *answer);
