/* Lists a profile's pods, cgroups, processes and reasons, for the page's pickers. */
#include <string.h>

#include "exporter/base/json.h"
#include "exporter/web/ui/api.h"

#define MAX_LABEL_SETS 5000

static const char *const keys[] = { LABEL_CGROUP, LABEL_COMM,	   LABEL_REASON, LABEL_NAMESPACE,
				    LABEL_POD,	  LABEL_CONTAINER, NULL };

struct share {
	const struct labels *labels;
	uint64_t value;
};

static int larger_first(const void *a, const void *b)
{
	const struct share *x = a, *y = b;

	return (x->value < y->value) - (x->value > y->value);
}

int api_labels(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	       struct error *err)
{
	AUTO(profile_answer_free) struct profile_answer *answer = NULL;

	request->detail = DETAIL_NONE;
	memcpy(request->group_by, keys, sizeof(keys));

	int r = query_profile(sources, request, &answer, err);

	if (r < 0)
		return r;

	const struct profile *profile = answer->profile;
	guint n_sets = profile->labels->len;
	g_autofree struct share *shares = g_new0(struct share, n_sets);
	cJSON *array = cJSON_AddArrayToObject(json, "labels");

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);
		struct share *share = &shares[sample.labels_number];

		share->labels = sample.labels;
		share->value += sample.value;
	}
	qsort(shares, n_sets, sizeof(*shares), larger_first);

	for (guint i = 0; i < MIN(n_sets, MAX_LABEL_SETS) && shares[i].value; i++) {
		cJSON *object = cJSON_CreateObject();

		for (const char *const *key = keys; *key; key++)
			cJSON_AddStringToObject(object, *key, labels_get(shares[i].labels, *key));
		cJSON_AddNumberToObject(object, "value", shares[i].value);
		cJSON_AddItemToArray(array, object);
	}
	return 0;
}
