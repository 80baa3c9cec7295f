#include "exporter/sinks/exemplars/budget.h"

#include <glib.h>

#include "exporter/base/clock.h"

#define MINUTE_NS (60 * NS_PER_SECOND)

struct expense {
	int64_t at_ns;
	enum budget_class class;
};

struct budget {
	unsigned int per_minute;
	GQueue expenses; /* of the last minute, the oldest first */
	unsigned int spent[BUDGET_CLASSES];
};

struct budget *budget_new(unsigned int per_minute)
{
	struct budget *budget = g_new0(struct budget, 1);

	budget->per_minute = per_minute;
	return budget;
}

void budget_free(struct budget *budget)
{
	if (!budget)
		return;
	g_queue_clear_full(&budget->expenses, g_free);
	g_free(budget);
}

static void refund(struct budget *budget, int64_t now_ns)
{
	struct expense *oldest;

	while ((oldest = g_queue_peek_head(&budget->expenses)) &&
	       now_ns - oldest->at_ns >= MINUTE_NS) {
		budget->spent[oldest->class]--;
		g_free(g_queue_pop_head(&budget->expenses));
	}
}

/*
 * A quarter is kept for long stalls. Routine exemplars take at most half, lesser stalls at most the
 * other half, and short ones among those at most an eighth. Events take a sixth, out of the
 * routine half.
 */
bool budget_allows(struct budget *budget, enum budget_class class, int64_t now_ns)
{
	const unsigned int *spent = budget->spent, all = budget->per_minute;

	refund(budget, now_ns);
	if (budget->expenses.length >= all)
		return false;
	if (class == BUDGET_LONG_STALL)
		return true;
	if (budget->expenses.length - spent[BUDGET_LONG_STALL] >= all - all / 4)
		return false;
	if (class == BUDGET_EVENT && spent[BUDGET_EVENT] >= MAX(all / 6, 1))
		return false;
	if (class == BUDGET_EVENT || class == BUDGET_ROUTINE)
		return spent[BUDGET_EVENT] + spent[BUDGET_ROUTINE] < all / 2;
	if (spent[BUDGET_SHORT_STALL] + spent[BUDGET_STALL] >= all - all / 2)
		return false;
	return class == BUDGET_STALL || spent[BUDGET_SHORT_STALL] < all / 8;
}

void budget_spend(struct budget *budget, enum budget_class class, int64_t now_ns)
{
	struct expense expense = { now_ns, class };

	g_queue_push_tail(&budget->expenses, g_memdup2(&expense, sizeof(expense)));
	budget->spent[class]++;
}
