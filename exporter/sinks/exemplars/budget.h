/*
 * The limit on new exemplars in any minute, and the shares of it that keep room for what matters.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum budget_class {
	BUDGET_EVENT,	    /* a counter of PMU events, of which a busy CPU has a dozen */
	BUDGET_ROUTINE,	    /* a busy counter */
	BUDGET_SHORT_STALL, /* such as every busy host has */
	BUDGET_STALL,	    /* a longer one, or a counter of stalls or throttling */
	BUDGET_LONG_STALL,  /* long, and unusual for its series */
	BUDGET_CLASSES,
};

struct budget;

struct budget *budget_new(unsigned int per_minute);
void budget_free(struct budget *budget);

/* `now_ns` never falls. */
bool budget_allows(struct budget *budget, enum budget_class class, int64_t now_ns);
void budget_spend(struct budget *budget, enum budget_class class, int64_t now_ns);
