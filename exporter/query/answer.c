#include "exporter/query/answer.h"

#include "exporter/model/event_facts.h"

void profile_answer_free(struct profile_answer *answer)
{
	if (!answer)
		return;
	profile_free(answer->profile);
	profile_free(answer->base);
	profile_free(answer->instructions);
	event_clear(&answer->stall);
	g_free(answer->remark);
	g_free(answer->recording);
	g_free(answer);
}

const struct stack *profile_answer_stack(const struct profile_answer *answer)
{
	const struct event *cause = answer->causes.only;

	if (!answer->causes.are_shown)
		return answer->stall.stack;
	return cause && !event_has_samples(cause) ? cause->stack : NULL;
}

double profile_answer_base_scale(const struct profile_answer *answer)
{
	if (answer->profile->type.is_level)
		return 1;
	return (double)answer->profile->covered_ns / answer->base->covered_ns;
}
