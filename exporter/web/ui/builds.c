/* Finds when a program was first sampled in another build of a file that it had run before. */
#include "exporter/base/json.h"
#include "exporter/query/timeline.h"
#include "exporter/sources/types.h"
#include "exporter/web/ui/api.h"

#define MAX_BUILDS 200

struct search {
	const struct profile_request *request;
	cJSON *json, *builds;

	uint32_t n_samples_read;
	/* By program. A profile has each text once, so the keys are made of addresses. */
	struct numbering files, file_builds;
	GArray *first_seen; /* int64_t, by the number in `files` */
};

static void add_build(struct search *search, const struct labels *labels, const struct frame *frame,
		      struct span window)
{
	cJSON *json = cJSON_CreateObject();

	json_add_range(json, window.from_ns, window.to_ns);
	cJSON_AddStringToObject(json, "comm", labels_get(labels, LABEL_COMM));
	cJSON_AddStringToObject(json, "file", frame->mapping);
	cJSON_AddStringToObject(json, "build_id", frame->build_id);
	cJSON_AddItemToArray(search->builds, json);
}

static void note_frame(struct search *search, const struct profile_sample *sample,
		       const struct frame *frame, struct span window)
{
	uint64_t file = hash_mix(hash_mix(0, sample->labels_number), (uintptr_t)frame->mapping);
	uint64_t build = hash_mix(file, (uintptr_t)frame->build_id);

	if (!frame->build_id[0] || numbering_find(&search->file_builds, build))
		return;
	numbering_add(&search->file_builds, build);

	uint32_t number = numbering_find(&search->files, file);

	if (!number) {
		numbering_add(&search->files, file);
		g_array_append_val(search->first_seen, window.from_ns);
	} else if (g_array_index(search->first_seen, int64_t, number - 1) < window.from_ns &&
		   cJSON_GetArraySize(search->builds) < MAX_BUILDS) {
		add_build(search, sample->labels, frame, window);
	}
}

/* The samples that the profile has gained since the last call are new in this window. */
static void read_window(void *context, const struct profile *profile, struct span window)
{
	struct search *search = context;

	while (search->n_samples_read < profile->samples.count) {
		struct profile_sample sample = profile_sample(profile, ++search->n_samples_read);

		for (uint32_t node = sample.node; node; node = profile_caller(profile, node))
			note_frame(search, &sample, profile_frame(profile, node), window);
	}
}

static int find_builds(const struct query *query, void *context)
{
	/* A deploy gives a service a new cgroup and a new pod, but these stay. */
	static const char *const by_program[] = { LABEL_COMM, LABEL_NAMESPACE, LABEL_CONTAINER,
						  NULL };
	const struct search *given = context;
	const struct profile_request *request = given->request;
	g_autoptr(GArray) first_seen = g_array_new(false, false, sizeof(int64_t));
	AUTO(cJSON_Delete) cJSON *builds = cJSON_CreateArray();
	struct search search = { .builds = builds, .first_seen = first_seen };
	AUTO(profile_free)
	struct profile *profile =
		query_profile_new(query, &request->selection, DETAIL_STACKS, by_program);

	profile->watcher =
		(struct profile_watcher){ timeline_step_ns(request->span), read_window, &search };

	int r = query_merge(query, request->span, profile);

	numbering_clear(&search.files);
	numbering_clear(&search.file_builds);
	if (r < 0)
		return r;
	cJSON_AddItemToObject(given->json, "builds", g_steal_pointer(&builds));
	cJSON_AddBoolToObject(given->json, "complete", !profile->omitted_sample);
	return 0;
}

int api_builds(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	       struct error *err)
{
	request->selection.type = cpu_type;
	return api_need_range(request, err) ?:
					      query_run(sources, request, find_builds,
							&(struct search){ .request = request, .json = json }, err);
}
