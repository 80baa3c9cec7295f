/* The profiles of one stall: its own, that of all its causes, and that of each. */
#pragma once

#include "exporter/query/answer.h"
#include "exporter/query/request.h"

/* If the request's id names one of `events` or one of its causes, fills the answer and returns
 * true. */
bool stall_profile_fill(struct profile_answer *answer, const struct profile_request *request,
			const GArray *events);
