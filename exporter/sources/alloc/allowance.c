#include "exporter/sources/alloc/allowance.h"

#define RATE_STEPS 10
/* The time of a trap is an estimate, which can be a fifth too low. */
#define MARGIN 0.75

static int64_t *spent_at(struct allowance *allowance, int64_t step)
{
	return &allowance->spent_ns[MAX(step, 0) % G_N_ELEMENTS(allowance->spent_ns)];
}

bool allowance_check(struct allowance *allowance, int64_t elapsed_ns, int64_t spent_ns,
		     int64_t lead_ns)
{
	int64_t step = elapsed_ns / ALLOWANCE_STEP_NS + 1;

	/* What was spent during missed steps counts as just now, which errs on the safe side. */
	for (; allowance->step < step; allowance->step++)
		*spent_at(allowance, allowance->step + 1) = *spent_at(allowance, allowance->step);
	*spent_at(allowance, step) = spent_ns;

	double rate = (double)(spent_ns - *spent_at(allowance, step - RATE_STEPS)) /
		      (RATE_STEPS * ALLOWANCE_STEP_NS);
	double share = MARGIN * allowance->percent / 100;
	/* At a rate within the share, old time leaves the span as fast as new time enters it. */
	int64_t before_ns = *spent_at(allowance, step - ALLOWANCE_SPAN_NS / ALLOWANCE_STEP_NS);
	double recent_ns = spent_ns - before_ns + MAX(rate - share, 0) * lead_ns;

	return recent_ns <= share * ALLOWANCE_SPAN_NS &&
	       spent_ns + (rate > share ? rate * lead_ns : 0) <=
		       share * MAX(allowance->duration_ns, ALLOWANCE_SPAN_NS);
}
