/* What a request for a profile found, and what every format says about it. */
#pragma once

#include "exporter/profile/profile.h"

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

/* Sentences on the range covered, its gaps and its losses. Free them with g_strfreev(). */
char **profile_answer_notes(const struct profile_answer *answer);

/* The gaps as "FROM/TO, FROM/TO", the first few of them if there are many. "" for none. */
char *profile_gaps_text(const struct profile *profile);
/* An amount in the profile's unit. */
char *amount_text(const struct profile *profile, double amount);
/* Appends `text` with `_` for each control character, and `:` for each `separator`. */
void append_harmless(GString *out, const char *text, char separator);

/* Rounds one number after another, so that the errors do not add up. `*carry` starts as 0. */
int64_t round_carrying(double value, double *carry);
