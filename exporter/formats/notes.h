/* The sentences and numbers that several formats spell in the same way. */
#pragma once

#include "exporter/query/answer.h"

/* Sentences on the range covered, its gaps and its losses. Free them with g_strfreev(). */
char **profile_answer_notes(const struct profile_answer *answer);

/* The gaps as "FROM/TO, FROM/TO", the first few of them if there are many. "" for none. */
char *profile_gaps_text(const struct profile *profile);
/* Adds a sentence, with its control characters made harmless. */
G_GNUC_PRINTF(2, 3) void add_note(GStrvBuilder *notes, const char *format, ...);

char *nanoseconds_text(double ns);
/* An amount in the profile's unit. */
char *amount_text(const struct profile *profile, double amount);
/* Appends `text` with `_` for each control character, and `:` for each `separator`. */
void append_harmless(GString *out, const char *text, char separator);

/* Rounds one number after another, so that the errors do not add up. `*carry` starts as 0. */
int64_t round_carrying(double value, double *carry);
