#include "exporter/query/explain/inquest.h"

#include "exporter/sources/types.h"

static double base_seconds_of(const struct inquest *inquest, const struct measure *measure)
{
	return measure_sum(measure, inquest->base) *
	       stretch_seconds(inquest->measures, inquest->range) /
	       stretch_seconds(inquest->measures, inquest->base);
}

struct finding *inquest_add(struct inquest *inquest, enum finding_kind kind,
			    const struct measure *measure)
{
	struct finding finding = {
		.kind = kind,
		.seconds = measure_sum(measure, inquest->range),
		.base_seconds = base_seconds_of(inquest, measure),
		.victim = measure->service,
		.reason = measure->reason[0] ? measure->reason : NULL,
		.core = measure->core[0] ? measure->core : NULL,
		.traffic = traffic_factor(inquest->measures, measure->service, inquest->base,
					  inquest->range),
	};

	g_ptr_array_add(inquest->findings, g_memdup2(&finding, sizeof(finding)));
	return inquest->findings->pdata[inquest->findings->len - 1];
}

void finding_free(gpointer data)
{
	struct finding *finding = data;

	g_clear_pointer(&finding->path, g_ptr_array_unref);
	g_clear_pointer(&finding->relays, g_ptr_array_unref);
	g_clear_pointer(&finding->echoes, g_ptr_array_unref);
	g_free(finding);
}

static gint larger_first(gconstpointer a, gconstpointer b, gpointer context)
{
	const struct inquest *inquest = context;
	const struct measure *x = *(struct measure **)a, *y = *(struct measure **)b;
	double difference = measure_sum(y, inquest->range) - base_seconds_of(inquest, y) -
			    (measure_sum(x, inquest->range) - base_seconds_of(inquest, x));

	return (difference > 0) - (difference < 0);
}

GPtrArray *inquest_suspects(const struct inquest *inquest, enum measure_kind kind, bool all)
{
	const struct measures *measures = inquest->measures;
	double least = least_loss_seconds(stretch_seconds(measures, inquest->range));
	GPtrArray *suspects = g_ptr_array_new();

	for (guint i = 0; i < measures->all->len; i++) {
		struct measure *measure = measures->all->pdata[i];

		if (measure->kind == kind && measure_sum(measure, inquest->range) >= least &&
		    (all || measure_has_grown(measures, measure, inquest->base, inquest->range)))
			g_ptr_array_add(suspects, measure);
	}
	g_ptr_array_sort_with_data(suspects, larger_first, (gpointer)inquest);
	g_ptr_array_set_size(suspects, MIN(suspects->len, MAX_SUSPECTS));
	return suspects;
}

int inquest_compare(const struct inquest *inquest, struct selection selection, const char *type,
		    enum detail detail, struct comparison **ret)
{
	static const char *const keys[] = { LABEL_CGROUP,
					    LABEL_COMM,
					    LABEL_REASON,
					    LABEL_CAUSE_CGROUP,
					    LABEL_CAUSE_COMM,
					    LABEL_CAUSE_NAMESPACE,
					    LABEL_CAUSE_POD,
					    LABEL_CAUSE_CONTAINER,
					    NULL };

	profile_type_find(type, &selection.type);
	return comparison_new(&inquest->comparing, &selection, detail, keys, ret);
}

static bool has_name(const struct service *service, const struct labels *labels, const char *key)
{
	return g_str_equal(service->comm, labels_get(labels, key));
}

static bool subject_passes(const void *context, const struct labels *labels)
{
	const struct subject *subject = context;

	if (subject->reason && !g_str_equal(subject->reason, labels_get(labels, LABEL_REASON)))
		return false;
	if (subject->service &&
	    (!has_name(subject->service, labels, LABEL_COMM) ||
	     subject->service != measures_service_of(subject->measures, labels)))
		return false;
	return !subject->cause || (has_name(subject->cause, labels, LABEL_CAUSE_COMM) &&
				   subject->cause == cause_of(subject->measures, labels));
}

struct label_test subject_test(const struct subject *subject)
{
	return (struct label_test){ subject_passes, subject };
}

/* Adds each service's growth to its sum, and lists the services as they are met. */
static void add_growth(const struct comparison *comparison, enum side side,
		       const struct subject *subject, service_finder *service_of, GHashTable *sums,
		       GPtrArray *services)
{
	const struct profile *profile = comparison_profile(comparison, side);
	double scale = comparison_scale(comparison, side) * (side == SIDE_BASE ? -1 : 1);
	g_autofree double **places = g_new0(double *, profile->labels->len);

	for (guint i = 1; i < profile->labels->len; i++) {
		const struct labels *labels = profile->labels->pdata[i];
		struct service *service = subject_passes(subject, labels) ?
						  service_of(subject->measures, labels) :
						  NULL;

		if (service && !g_hash_table_contains(sums, service)) {
			g_hash_table_insert(sums, service, g_new0(double, 1));
			g_ptr_array_add(services, service);
		}
		places[i] = g_hash_table_lookup(sums, service);
	}
	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		if (places[sample.labels_number])
			*places[sample.labels_number] += sample.value * scale;
	}
}

const struct service *inquest_find_service(const struct comparison *comparison,
					   const struct subject *subject,
					   service_finder *service_of, double *ret_seconds)
{
	g_autoptr(GHashTable) sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GPtrArray) services = g_ptr_array_new();
	const struct service *best = NULL;

	for (int side = 0; side < SIDES; side++)
		add_growth(comparison, side, subject, service_of, sums, services);
	*ret_seconds = 0;
	for (guint i = 0; i < services->len; i++) {
		double seconds = *(double *)g_hash_table_lookup(sums, services->pdata[i]);

		if (seconds > *ret_seconds) {
			best = services->pdata[i];
			*ret_seconds = seconds;
		}
	}
	return best;
}

void inquest_name_code(struct inquest *inquest, struct finding *finding, struct growth growth)
{
	finding->function = measures_keep(inquest->measures, growth.function);
	finding->caller = measures_keep(inquest->measures, growth.caller);
	for (guint i = 0; i < growth.path->len; i++)
		growth.path->pdata[i] =
			(gpointer)measures_keep(inquest->measures, growth.path->pdata[i]);
	g_clear_pointer(&finding->path, g_ptr_array_unref);
	finding->path = growth.path;
}

int list_stalls(const struct query *query, struct selection selection, struct span span,
		GArray **ret)
{
	selection.type = offcpu_type;

	AUTO(event_list_free)
	struct event_list *list = event_list_new(&selection, span, MAX_STALLS);

	list->drops_stacks = list->joins_ongoing = true;

	int r = span_empty(span) ? 0 : query_list(query, list);

	*ret = g_array_ref(list->events);
	return r;
}
