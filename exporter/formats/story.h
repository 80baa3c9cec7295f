/* Tells a stall in a few plain sentences: who waited, for whom, and what those did meanwhile. */
#pragma once

#include "exporter/query/answer.h"

/* Adds a note for each sentence. The answer must show a stall, or its causes. */
void story_add_notes(GStrvBuilder *notes, const struct profile_answer *answer);

/* Names a stall's thread, or a cause, within a sentence. The caller frees it. */
char *story_name(const struct event *event);
