/*
 * Says what changed between a range and its base, what that cost, and which code did it. It is
 * arithmetic over the history, so one question always gets one answer. docs/explain.md has the
 * rules.
 */
#pragma once

#include "exporter/query/explain/finding.h"
#include "exporter/query/query.h"

#define MAX_FINDINGS 20

struct explanation {
	const struct selection *selection;
	struct span range, base; /* the base is empty if there is none */
	GPtrArray *findings;	 /* the largest loss first */
	GPtrArray *notes;	 /* sentences on what the evidence lacks */

	struct measures *measures; /* these two own what the findings refer to */
	GPtrArray *all_findings;
};

/* Fails as query_profile() does. The result refers to `request`. */
int explain(const struct query_sources *sources, const struct profile_request *request,
	    struct explanation **ret, struct error *err);
void explanation_free(struct explanation *explanation);
DEFINE_AUTO(struct explanation, explanation_free)
