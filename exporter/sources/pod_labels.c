#include "exporter/sources/pod_labels.h"

#include "exporter/cgroups/identity.h"

struct naming {
	struct cgroup_names *names;
	bool is_fresh;
	GHashTable *named; /* each set of labels that has been met, by its address */
	const struct labels *last_unnamed; /* it is in `named`, and its cgroups are in no pod */
};

static void identify(struct cgroup_names *names, const char *cgroup, bool *is_fresh,
		     struct cgroup_identity *ret)
{
	cgroup_identity_parse(cgroup, ret);
	cgroup_names_fill(names, ret, is_fresh);
}

struct labels *pod_labels_add(struct cgroup_names *names, struct labels *labels, bool *is_fresh)
{
	struct cgroup_identity own, cause;

	identify(names, labels_get(labels, LABEL_CGROUP), is_fresh, &own);
	identify(names, labels_get(labels, LABEL_CAUSE_CGROUP), is_fresh, &cause);
	if (!own.pod[0] && !own.container[0] && !cause.pod[0] && !cause.container[0])
		return labels_ref(labels);
	return LABELS_WITH(
		labels, { LABEL_NAMESPACE, own.pod_namespace }, { LABEL_POD, own.pod },
		{ LABEL_CONTAINER, own.container }, { LABEL_CAUSE_NAMESPACE, cause.pod_namespace },
		{ LABEL_CAUSE_POD, cause.pod }, { LABEL_CAUSE_CONTAINER, cause.container });
}

static bool have_same_cgroups(const struct labels *a, const struct labels *b)
{
	return g_str_equal(labels_get(a, LABEL_CGROUP), labels_get(b, LABEL_CGROUP)) &&
	       g_str_equal(labels_get(a, LABEL_CAUSE_CGROUP), labels_get(b, LABEL_CAUSE_CGROUP));
}

static void name_labels(struct naming *naming, struct labels **labels)
{
	if (naming->last_unnamed && have_same_cgroups(naming->last_unnamed, *labels))
		return;

	struct labels *named = g_hash_table_lookup(naming->named, *labels);

	if (!named) {
		named = pod_labels_add(naming->names, *labels, &naming->is_fresh);
		g_hash_table_insert(naming->named, labels_ref(*labels), named);
	}
	if (named == *labels)
		naming->last_unnamed = named;
	labels_unref(*labels);
	*labels = labels_ref(named);
}

static void name_samples(struct naming *naming, GArray *samples)
{
	for (guint i = 0; samples && i < samples->len; i++)
		name_labels(naming, &g_array_index(samples, struct sample, i).labels);
}

static void name_events(struct naming *naming, GArray *events)
{
	for (guint i = 0; events && i < events->len; i++) {
		struct event *event = &g_array_index(events, struct event, i);

		event_unshare(event);
		name_labels(naming, &event->labels);
		name_samples(naming, event->samples);
		name_events(naming, event->causes);
	}
}

void pod_labels_add_to_window(struct cgroup_names *names, struct window *window)
{
	g_autoptr(GHashTable) named = g_hash_table_new_full(
		NULL, NULL, (GDestroyNotify)labels_unref, (GDestroyNotify)labels_unref);
	struct naming naming = { names, .named = named };

	name_samples(&naming, window->samples);
	name_samples(&naming, window->traced);
	name_events(&naming, window->events);
}
