#include "exporter/query/explain/measures.h"

#include "exporter/base/hash.h"
#include "exporter/model/event_facts.h"
#include "exporter/sources/types.h"

#define MAX_MEASURES 16384

/* A service, and what the others need not see of it. */
struct entry {
	struct service service;
	struct entry *successor;
	GPtrArray *measures;
};

static void entry_free(gpointer entry)
{
	g_ptr_array_unref(((struct entry *)entry)->measures);
	g_free(entry);
}

static void measure_free(gpointer measure)
{
	g_array_unref(((struct measure *)measure)->values);
	g_free(measure);
}

struct measures *measures_new(void)
{
	struct measures measures = {
		.points = g_array_new(false, false, sizeof(struct point)),
		.all = g_ptr_array_new_with_free_func(measure_free),
		.texts = g_string_chunk_new(4096),
		.services = g_hash_table_new_full(hash_table_text, g_str_equal, g_free, entry_free),
		.by_name = g_hash_table_new_full(hash_table_text, g_str_equal, g_free, NULL),
	};

	return g_memdup2(&measures, sizeof(measures));
}

void measures_free(struct measures *measures)
{
	g_array_unref(measures->points);
	g_ptr_array_unref(measures->all);
	g_string_chunk_free(measures->texts);
	g_hash_table_unref(measures->services);
	g_hash_table_unref(measures->by_name);
	g_free(measures);
}

const char *measures_keep(struct measures *measures, const char *text)
{
	return text && text[0] ? g_string_chunk_insert(measures->texts, text) : NULL;
}

struct service *measures_service(struct measures *measures, const char *cgroup, const char *comm)
{
	if (!comm[0])
		return NULL;

	g_autofree char *key = g_strconcat(cgroup, "\n", comm, NULL);
	struct entry *entry = g_hash_table_lookup(measures->services, key);

	if (!entry) {
		entry = g_new(struct entry, 1);
		*entry = (struct entry){ { measures_keep(measures, cgroup) ?: "",
					   .comm = measures_keep(measures, comm) },
					 .measures = g_ptr_array_new() };
		g_hash_table_insert(measures->services, g_steal_pointer(&key), entry);
	}
	return &(entry->successor ?: entry)->service;
}

/* `keys` are those of its cgroup, process, namespace, pod and container. */
static struct service *named_service(struct measures *measures, const struct labels *labels,
				     const char *const keys[static 5])
{
	const char *cgroup = labels_get(labels, keys[0]);
	struct service *service = measures_service(measures, cgroup, labels_get(labels, keys[1]));

	if (service && !service->container && g_str_equal(service->cgroup, cgroup)) {
		service->pod_namespace = measures_keep(measures, labels_get(labels, keys[2]));
		service->pod = measures_keep(measures, labels_get(labels, keys[3]));
		service->container = measures_keep(measures, labels_get(labels, keys[4]));
	}
	return service;
}

struct service *measures_service_of(struct measures *measures, const struct labels *labels)
{
	return named_service(measures, labels,
			     (const char *[]){ LABEL_CGROUP, LABEL_COMM, LABEL_NAMESPACE, LABEL_POD,
					       LABEL_CONTAINER });
}

struct service *cause_of(struct measures *measures, const struct labels *labels)
{
	return named_service(measures, labels,
			     (const char *[]){ LABEL_CAUSE_CGROUP, LABEL_CAUSE_COMM,
					       LABEL_CAUSE_NAMESPACE, LABEL_CAUSE_POD,
					       LABEL_CAUSE_CONTAINER });
}

static GPtrArray *own_measures(const struct service *service)
{
	return ((const struct entry *)service)->measures;
}

const struct measure *service_measure(const struct service *service, enum measure_kind kind)
{
	const GPtrArray *own = own_measures(service);

	for (guint i = 0; i < own->len; i++)
		if (((struct measure *)own->pdata[i])->kind == kind)
			return own->pdata[i];
	return NULL;
}

/* Adds it if it is new. Returns NULL at the limit. */
static struct measure *measure_use(struct measures *measures, struct measure wanted)
{
	g_autofree char *name = g_strdup_printf("%d %p %s %s", wanted.kind, (void *)wanted.service,
						wanted.reason, wanted.core);
	struct measure *measure = g_hash_table_lookup(measures->by_name, name);

	measures->is_partial |= !measure && measures->all->len >= MAX_MEASURES;
	if (measure || measures->all->len >= MAX_MEASURES)
		return measure;
	wanted.reason = measures_keep(measures, wanted.reason) ?: "";
	wanted.core = measures_keep(measures, wanted.core) ?: "";
	wanted.values = g_array_new(false, true, sizeof(double));
	measure = g_memdup2(&wanted, sizeof(wanted));
	g_ptr_array_add(measures->all, measure);
	g_hash_table_insert(measures->by_name, g_steal_pointer(&name), measure);
	if (measure->service)
		g_ptr_array_add(own_measures(measure->service), measure);
	return measure;
}

static void measure_add(struct measure *measure, guint point, double value)
{
	if (!measure || value == 0)
		return;
	g_array_set_size(measure->values, MAX(measure->values->len, point + 1));
	g_array_index(measure->values, double, point) += value;
}

/* One profile holds four types, and their labels tell them apart. */
static struct measure *measure_of(struct measures *measures, const struct labels *labels)
{
	struct measure wanted = { MEASURE_WAITS, measures_service_of(measures, labels),
				  labels_get(labels, LABEL_REASON),
				  .core = labels_get(labels, LABEL_CORE) };

	if (!wanted.service)
		wanted.kind = MEASURE_HOST;
	else if (labels_get(labels, LABEL_IDLE)[0])
		wanted = (struct measure){ MEASURE_IDLE, wanted.service, "", .core = "" };
	else if (!wanted.reason[0])
		wanted.kind = MEASURE_CPU;
	else if (g_str_equal(wanted.reason, wakeups_type.reasons[0]))
		wanted.kind = MEASURE_WAKEUPS;
	return measure_use(measures, wanted);
}

static void add_values(struct measures *measures, const struct step_totals *totals,
		       const guint *places)
{
	for (guint labels = 1; labels < totals->profile->labels->len; labels++) {
		struct measure *measure =
			measure_of(measures, totals->profile->labels->pdata[labels]);
		double unit = measure && measure->kind == MEASURE_WAKEUPS ? 1 : NS_PER_SECOND;

		for (guint i = 0; i < totals->points->len; i++) {
			const GArray *values =
				g_array_index(totals->points, struct timeline_point, i).values;

			if (labels < values->len)
				measure_add(measure, places[i],
					    g_array_index(values, uint64_t, labels) / unit);
		}
	}
}

/* Returns where each of the timeline's points has gone. A scrap of a window joins its neighbour. */
static guint *add_points(struct measures *measures, const GArray *read)
{
	guint *places = g_new(guint, read->len), first = measures->points->len;

	for (guint i = 0; i < read->len; i++) {
		const struct timeline_point *next = &g_array_index(read, struct timeline_point, i);
		struct point point = { next->span, (double)next->covered_ns / NS_PER_SECOND };
		struct point *last = measures->points->len > first ?
					     &g_array_index(measures->points, struct point,
							    measures->points->len - 1) :
					     NULL;

		if (last && (i == 1 ? last->seconds < point.seconds / 2 :
				      i + 1 == read->len && point.seconds < last->seconds / 2))
			*last = (struct point){ span_join(last->span, point.span),
						last->seconds + point.seconds };
		else
			g_array_append_val(measures->points, point);
		places[i] = measures->points->len - 1;
	}
	return places;
}

static bool is_unfiltered(const struct selection *selection)
{
	return !selection->n_filters && !selection->has_cpu && !selection_frame_tests(selection);
}

int measures_read(struct measures *measures, const struct query *query,
		  const struct selection *selection, struct span span, int64_t step_ns,
		  struct stretch *ret)
{
	static const char *const keys[] = { LABEL_CGROUP, LABEL_COMM,	   LABEL_REASON,
					    LABEL_IDLE,	  LABEL_CORE,	   LABEL_NAMESPACE,
					    LABEL_POD,	  LABEL_CONTAINER, NULL };
	struct selection of_all = *selection, of_host = { .type = host_type };
	AUTO_STEP_TOTALS struct step_totals totals = {};
	AUTO_STEP_TOTALS struct step_totals host = {};

	of_all.type = (struct profile_type){
		"measures",
		UNIT_NANOSECONDS,
		.parts = { cpu_type.name, offcpu_type.name, wakeups_type.name,
			   is_unfiltered(selection) ? host_type.name : NULL },
	};

	int r = timeline_read(query, &of_all, keys, span, step_ns, &totals);

	/* A filter would leave out the host's samples, which bear on everything. */
	if (r == 0 && !is_unfiltered(selection))
		r = timeline_read(query, &of_host, keys, span, step_ns, &host);
	if (r < 0)
		return r;
	ret->first = measures->points->len;

	g_autofree guint *places = add_points(measures, totals.points);

	ret->end = measures->points->len;
	add_values(measures, &totals, places);
	if (host.points && host.points->len == totals.points->len)
		add_values(measures, &host, places);
	measures->period = MAX(measures->period, (double)totals.profile->period / NS_PER_SECOND);
	measures->is_partial |= totals.profile->omitted_sample;
	return 0;
}

void measures_add_stalls(struct measures *measures, const GArray *stalls, struct stretch stretch,
			 int64_t min_ns)
{
	for (guint i = 0; i < stalls->len; i++) {
		const struct event *stall = &g_array_index(stalls, struct event, i);
		struct measure wanted = { MEASURE_STALLS,
					  measures_service_of(measures, stall->labels),
					  labels_get(stall->labels, LABEL_REASON), .core = "" };
		guint point = stretch.first;

		while (point + 1 < stretch.end &&
		       point_at(measures, point)->span.to_ns <= stall->end_ns)
			point++;
		if (wanted.service && stall->duration_ns >= min_ns)
			measure_add(measure_use(measures, wanted), point,
				    (double)stall->duration_ns / NS_PER_SECOND);
	}
}

static void absorb(struct measures *measures, struct entry *entry, struct entry *former)
{
	former->successor = entry;
	entry->service.has_moved = true;
	for (guint i = 0; i < former->measures->len; i++) {
		struct measure *old = former->measures->pdata[i], wanted = *old;

		wanted.service = &entry->service;

		struct measure *joined = measure_use(measures, wanted);

		for (guint point = 0; point < old->values->len; point++)
			measure_add(joined, point, measure_at(old, point));
		g_array_set_size(old->values, 0);
	}
}

void measures_follow_moves(struct measures *measures, struct stretch base, struct stretch range)
{
	g_autoptr(GHashTable) gone = g_hash_table_new(hash_table_text, g_str_equal);
	g_autoptr(GPtrArray) arrived = g_ptr_array_new();

	/* Each service is taken at its first measure, since that order is the same in every run. */
	for (guint i = 0; i < measures->all->len; i++) {
		const struct measure *measure = measures->all->pdata[i];
		struct service *service = measure->service;

		if (!service || measure != own_measures(service)->pdata[0])
			continue;

		bool is_old = service_is_seen(service, base);
		bool stays = service_is_seen(service, (struct stretch){ range.end - 1, range.end });

		if (is_old && !stays)
			g_hash_table_insert(gone, (gpointer)service->comm, service);
		else if (stays && !is_old)
			g_ptr_array_add(arrived, service);
	}
	for (guint i = 0; i < arrived->len; i++) {
		struct entry *entry = arrived->pdata[i], *former;

		if (g_hash_table_steal_extended(gone, entry->service.comm, NULL,
						(gpointer *)&former))
			absorb(measures, entry, former);
	}
}

double measure_sum(const struct measure *measure, struct stretch stretch)
{
	double sum = 0;

	for (guint i = stretch.first; measure && i < stretch.end; i++)
		sum += measure_at(measure, i);
	return sum;
}

double stretch_seconds(const struct measures *measures, struct stretch stretch)
{
	double seconds = 0;

	for (guint i = stretch.first; i < stretch.end; i++)
		seconds += point_at(measures, i)->seconds;
	return seconds;
}

struct span stretch_span(const struct measures *measures, struct stretch stretch)
{
	if (stretch.first >= stretch.end)
		return (struct span){};
	return span_join(point_at(measures, stretch.first)->span,
			 point_at(measures, stretch.end - 1)->span);
}

bool service_is_seen(const struct service *service, struct stretch stretch)
{
	const GPtrArray *own = own_measures(service);

	for (guint i = 0; i < own->len; i++)
		if (measure_sum(own->pdata[i], stretch) > 0)
			return true;
	return false;
}
