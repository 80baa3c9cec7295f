/* What a request for a profile found. */
#pragma once

#include "exporter/query/shape.h"

/* What the profile of a stall shows of its causes, in place of the stall itself. */
struct shown_causes {
	bool are_shown;
	const struct event *only; /* one among the stall's `causes`, or NULL for all */
};

struct profile_answer {
	struct profile *profile;
	struct profile *base; /* to be subtracted, or NULL */
	struct event stall;   /* the one that `profile` shows, if it has labels */
	bool coarsened;	      /* the profiles had no room for lines, and have DETAIL_FUNCTIONS */
	bool without_tids;    /* they had room for all but LABEL_TID */
	bool filtered;	      /* the request had a filter */
	char *remark;	      /* one more note, or NULL */

	struct shape shape;    /* the request's, which the profiles already have */
	uint64_t marked_value; /* of the stacks that its mark= matches */
	char *recording;       /* the id under which it has just been kept, or NULL */

	/* The `ratio_type` of the same windows: instructions, for a table of cycles. Else NULL. */
	struct profile *instructions;
	struct selection instructions_selection;

	/* These count only with a `stall`. */
	struct shown_causes causes;
	struct selection stall_selection; /* that of `profile` */
};

void profile_answer_free(struct profile_answer *answer);
DEFINE_AUTO(struct profile_answer, profile_answer_free)

/* The stack of the stall that it shows, or of the cause if that has no samples. Else NULL. */
const struct stack *profile_answer_stack(const struct profile_answer *answer);

/* The factor that scales the base to the length of the profile. */
double profile_answer_base_scale(const struct profile_answer *answer);
