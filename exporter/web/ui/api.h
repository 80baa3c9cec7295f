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
