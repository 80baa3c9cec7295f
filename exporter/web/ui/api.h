/* The JSON that the page reads. Each fails as query_profile() does, and may change `request`. */
#pragma once

#include <cJSON.h>

#include "exporter/query/query.h"

int api_graph(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	      struct error *err);
int api_labels(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	       struct error *err);
int api_timeline(const struct query_sources *sources, struct profile_request *request, cJSON *json,
		 struct error *err);
int api_cores(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	      struct error *err);
int api_builds(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	       struct error *err);
int api_lines(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	      struct error *err);

void api_status(struct history *history, struct recorder *recorder, int64_t now_ns, cJSON *json);

/* Fails with -EINVAL unless the request's time is one plain range. */
int api_need_range(const struct profile_request *request, struct error *err);
/* Each `struct profile_type`: those of the table with their views, and then the PMU's events. */
GArray *api_recorded_types(struct recorder *recorder);
