/* Makes the samples of type=inuse, from the blocks that are held and the samples of their sites. */
#pragma once

#include "bpf/alloc/alloc.h"
#include "exporter/model/window.h"

/* Until then, each sample has the number of its site in this label. */
#define LABEL_SITE "site"

struct holdings;

/* `span` is the window's on the monotonic clock. Ages are those at `end_ns`. */
struct holdings *holdings_new(const struct window *window, struct span span, int64_t end_ns,
			      int64_t min_age_ns);
void holdings_free(struct holdings *holdings);
DEFINE_AUTO(struct holdings, holdings_free)

void holdings_add(struct holdings *holdings, const struct held_block *block);

/* Replaces the window's samples, and adds to its losses. */
void holdings_fill(const struct holdings *holdings, struct window *window);
/* Appends sentences on how old the memory is, and what was left out. */
void holdings_describe(const struct holdings *holdings, GString *out);
