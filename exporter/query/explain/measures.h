/*
 * Everything that can grow, over time: each service's CPU time, its waits by reason, how often it
 * was woken, and the host's own times. All the measures share one list of points.
 */
#pragma once

#include "exporter/query/explain/finding.h"
#include "exporter/query/timeline.h"

enum measure_kind {
	MEASURE_CPU,
	MEASURE_WAITS,	/* in the middle of work, for one reason */
	MEASURE_STALLS, /* slow turns and pauses, which are no waits */
	MEASURE_IDLE,
	MEASURE_WAKEUPS,
	MEASURE_HOST,
};

struct measure {
	enum measure_kind kind;
	struct service *service; /* NULL for the host */
	const char *reason;	 /* or "" */
	const char *core;	 /* or "" */
	GArray *values;		 /* double, by point: seconds, or a count. It may end early */
};

struct point {
	struct span span;
	double seconds; /* that were recorded */
};

/* Some points in a row, without `end`. */
struct stretch {
	guint first, end;
};

struct measures {
	GArray *points;	 /* struct point: those of each span that was read, in turn */
	GPtrArray *all;	 /* struct measure */
	double period;	 /* the seconds that a sample of CPU time stands for */
	bool is_partial; /* there were too many */

	GStringChunk *texts;
	GHashTable *services, *by_name;
};

struct measures *measures_new(void);
void measures_free(struct measures *measures);

/* Returns a lasting copy, or NULL for NULL and "". */
const char *measures_keep(struct measures *measures, const char *text);
/* Adds it if it is new. Returns NULL for a `comm` of "". */
struct service *measures_service(struct measures *measures, const char *cgroup, const char *comm);
/* The service of a sample's or a stall's own labels. */
struct service *measures_service_of(struct measures *measures, const struct labels *labels);
/* The one that a sample of blame holds responsible, or NULL. */
struct service *cause_of(struct measures *measures, const struct labels *labels);
/* Returns NULL if it has none. For the kinds that have no reason. */
const struct measure *service_measure(const struct service *service, enum measure_kind kind);

/* Appends the points of a span, and says which they are. */
int measures_read(struct measures *measures, const struct query *query,
		  const struct selection *selection, struct span span, int64_t step_ns,
		  struct stretch *ret);
/* Adds those of the stalls that ended in the stretch and are at least that long. */
void measures_add_stalls(struct measures *measures, const GArray *stalls, struct stretch stretch,
			 int64_t min_ns);
/* Makes one service of each that is new in the range, and a namesake that has gone by its end. */
void measures_follow_moves(struct measures *measures, struct stretch base, struct stretch range);

static inline const struct point *point_at(const struct measures *measures, guint index)
{
	return &g_array_index(measures->points, struct point, index);
}

static inline double measure_at(const struct measure *measure, guint index)
{
	return index < measure->values->len ? g_array_index(measure->values, double, index) : 0;
}

/* 0 for NULL. */
double measure_sum(const struct measure *measure, struct stretch stretch);
double stretch_seconds(const struct measures *measures, struct stretch stretch);
struct span stretch_span(const struct measures *measures, struct stretch stretch);
/* Whether any of its threads ran or waited then. */
bool service_is_seen(const struct service *service, struct stretch stretch);
