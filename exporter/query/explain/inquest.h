/* What the searches for each kind of finding share. */
#pragma once

#include "exporter/query/explain/changes.h"
#include "exporter/query/explain/comparison.h"

/* Each costs a pass over a profile, so only the largest changes are looked into. */
#define MAX_SUSPECTS 48
#define MAX_STALLS 1000

struct inquest {
	struct comparing comparing;
	const struct selection *selection;
	struct measures *measures;
	struct stretch range, base;
	const GArray *stalls; /* the longest in the range, while waits are looked into */
	struct comparison *cpu;
	GPtrArray *findings; /* owns them */
};

/* Adds a finding about a measure, with its seconds, its service and its reason. */
struct finding *inquest_add(struct inquest *inquest, enum finding_kind kind,
			    const struct measure *measure);
void finding_free(gpointer data);

/* The measures of that kind that have grown, or all if `all` is set; the largest growth first. */
GPtrArray *inquest_suspects(const struct inquest *inquest, enum measure_kind kind, bool all);

/* Compares the selected samples of a type by service, reason and cause. */
int inquest_compare(const struct inquest *inquest, struct selection selection, const char *type,
		    enum detail detail, struct comparison **ret);

/* Some of a profile's samples. What is NULL chooses nothing. */
struct subject {
	struct measures *measures;
	const struct service *service, *cause;
	const char *reason;
};

struct label_test subject_test(const struct subject *subject);

typedef struct service *service_finder(struct measures *measures, const struct labels *labels);

/* The service that `service_of` gives to most of the subject's growth, and that growth. */
const struct service *inquest_find_service(const struct comparison *comparison,
					   const struct subject *subject,
					   service_finder *service_of, double *ret_seconds);

/* Makes that code the finding's cause. It takes over the growth's path. */
void inquest_name_code(struct inquest *inquest, struct finding *finding, struct growth growth);

/* The longest that pass the selection, without their stacks. It sets `ret` even if it fails. */
int list_stalls(const struct query *query, struct selection selection, struct span span,
		GArray **ret);

/* Each adds the findings of its kinds. */
int find_cpu_changes(struct inquest *inquest);
void find_new_builds(struct inquest *inquest);
int find_wait_changes(struct inquest *inquest);
int find_host_changes(struct inquest *inquest);
