/* Finds the services that run another build of some file than they did in the base. */
#include "exporter/base/hash.h"
#include "exporter/query/explain/inquest.h"

static GHashTable *text_set_new(void)
{
	return g_hash_table_new_full(hash_table_text, g_str_equal, g_free, NULL);
}

/* Names a file, with its build if asked, as one service or as any sees it. */
static char *key_of(const struct service *service, const struct frame *frame, bool with_build)
{
	return g_strdup_printf("%p %s %s", (const void *)service, with_build ? frame->build_id : "",
			       frame->mapping);
}

static void add_file(GHashTable *files, const struct service *service, const struct frame *frame)
{
	g_hash_table_add(files, key_of(service, frame, false));
	g_hash_table_add(files, key_of(service, frame, true));
}

static bool is_new_build(GHashTable *files, const struct service *service,
			 const struct frame *frame)
{
	g_autofree char *file = key_of(service, frame, false),
			*build = key_of(service, frame, true);

	return g_hash_table_contains(files, file) && !g_hash_table_contains(files, build);
}

/* One frame of each build of a file. A profile has each text once, so addresses tell them apart. */
static GPtrArray *list_builds(const struct profile *profile)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	GPtrArray *frames = g_ptr_array_new();

	for (guint i = 1; i < profile->frames->len; i++) {
		const struct frame *frame = profile->frames->pdata[i];

		if (frame->build_id[0] && g_hash_table_add(seen, (gpointer)frame->build_id))
			g_ptr_array_add(frames, (gpointer)frame);
	}
	return frames;
}

/* The paths that have a build in the range which nothing ran in the base. Usually there is none. */
static GHashTable *find_changed_paths(const struct comparison *cpu)
{
	g_autoptr(GPtrArray) before = list_builds(comparison_profile(cpu, SIDE_BASE));
	g_autoptr(GPtrArray) after = list_builds(comparison_profile(cpu, SIDE_RANGE));
	g_autoptr(GHashTable) files = text_set_new();
	GHashTable *paths = text_set_new();

	for (guint i = 0; i < before->len; i++)
		add_file(files, NULL, before->pdata[i]);
	for (guint i = 0; i < after->len; i++)
		if (is_new_build(files, NULL, after->pdata[i]))
			g_hash_table_add(paths,
					 g_strdup(((struct frame *)after->pdata[i])->mapping));
	return paths;
}

struct use {
	const struct service *service;
	const struct frame *frame;
};

/* Which service ran which build of those paths. */
static GArray *list_uses(struct inquest *inquest, enum side side, GHashTable *paths)
{
	const struct profile *profile = comparison_profile(inquest->cpu, side);
	GArray *uses = g_array_new(false, false, sizeof(struct use));
	g_autofree bool *is_changed = g_new0(bool, profile->frames->len);
	g_autofree const char **last_build = g_new0(const char *, profile->labels->len);

	for (guint i = 1; i < profile->frames->len; i++) {
		const struct frame *frame = profile->frames->pdata[i];

		is_changed[i] = frame->build_id[0] && g_hash_table_contains(paths, frame->mapping);
	}
	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		for (uint32_t node = sample.node; node; node = profile_caller(profile, node)) {
			struct use use = { .frame = profile_frame(profile, node) };

			if (!is_changed[profile_frame_number(profile, node)] ||
			    last_build[sample.labels_number] == use.frame->build_id)
				continue;
			last_build[sample.labels_number] = use.frame->build_id;
			use.service = measures_service_of(inquest->measures, sample.labels);
			g_array_append_val(uses, use);
		}
	}
	return uses;
}

void find_new_builds(struct inquest *inquest)
{
	g_autoptr(GHashTable) paths = find_changed_paths(inquest->cpu);

	if (!g_hash_table_size(paths))
		return;

	g_autoptr(GArray) before = list_uses(inquest, SIDE_BASE, paths);
	g_autoptr(GArray) after = list_uses(inquest, SIDE_RANGE, paths);
	g_autoptr(GHashTable) files = text_set_new(), reported = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < before->len; i++)
		add_file(files, g_array_index(before, struct use, i).service,
			 g_array_index(before, struct use, i).frame);
	for (guint i = 0; i < after->len && g_hash_table_size(reported) < MAX_SUSPECTS; i++) {
		const struct use *use = &g_array_index(after, struct use, i);
		const struct measure *cpu =
			use->service ? service_measure(use->service, MEASURE_CPU) : NULL;

		if (!cpu || !is_new_build(files, use->service, use->frame) ||
		    !g_hash_table_add(reported, (gpointer)use->service))
			continue;

		struct finding *finding = inquest_add(inquest, FINDING_BUILD, cpu);

		finding->cause = use->service;
		finding->file = measures_keep(inquest->measures, use->frame->mapping);
	}
}
