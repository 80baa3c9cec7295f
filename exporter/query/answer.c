#include "exporter/query/answer.h"

void profile_answer_free(struct profile_answer *answer)
{
	if (!answer)
		return;
	profile_free(answer->profile);
	profile_free(answer->base);
	profile_free(answer->instructions);
	event_clear(&answer->stall);
	g_free(answer->remark);
	g_free(answer);
}

double profile_answer_base_scale(const struct profile_answer *answer)
{
	return (double)answer->profile->covered_ns / answer->base->covered_ns;
}
