/* The longest of the stalls that ended in a span and pass a selection. */
#pragma once

#include "exporter/profile/selection.h"
#include "exporter/profile/window.h"

struct stall_list {
	const struct selection *selection;
	struct span span;
	unsigned int limit;
	GArray *stalls;	 /* struct stall, the longest first */
	GArray *covered; /* the parts of `span` that were recorded, for whoever knows them to add */
	/* Set by the caller: its stalls get no stacks, which are most of their memory. */
	bool drops_stacks;
};

struct stall_list *stall_list_new(const struct selection *selection, struct span span,
				  unsigned int limit);
void stall_list_free(struct stall_list *list);
DEFINE_AUTO(struct stall_list, stall_list_free)

/* A stall shorter than this cannot enter the list any more. */
int64_t stall_list_threshold_ns(const struct stall_list *list);
/* Whether a stall might enter, judged without its stack. */
bool stall_list_wants(const struct stall_list *list, const struct stall *stall);
/* Copies the stall if it belongs in the list and is not there yet. */
void stall_list_offer(struct stall_list *list, const struct stall *stall);
void stall_list_add_window(struct stall_list *list, const struct window *window);
