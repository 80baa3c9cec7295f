#include "exporter/sources/offcpu/verdicts/pause.h"

#include "bpf/offcpu/offcpu.h"
#include "bpf/shared/interpreter.h"

const char *pause_kind(const struct raw_sample *pause)
{
	uint32_t kinds = pause->count.woken;

	if (kinds & 1 << PAUSE_FULL)
		return "full collection";
	if (kinds & 1 << PAUSE_YOUNG)
		return "young collection";
	if (kinds & 1 << PAUSE_CONCURRENT)
		return "concurrent cycle";
	return kinds & PAUSE_KIND_UNKNOWN ? NULL : "safepoint";
}

static bool lasts_over(const struct count *count, uint64_t moment_ns)
{
	return count->longest.end_ns > moment_ns &&
	       count->longest.end_ns - count->longest.length_ns < moment_ns;
}

const struct digest_input *pause_find_witness(struct rules *rules, const GArray *inputs,
					      const struct raw_sample *pause)
{
	uint64_t middle_ns = pause->count.longest.end_ns - pause->count.longest.length_ns / 2;
	const struct digest_input *witness = NULL;

	for (guint i = 0; i < inputs->len; i++) {
		const struct digest_input *input = &g_array_index(inputs, struct digest_input, i);
		const struct raw_sample *raw = input->raw;

		if (!input->stack || raw->origin.pid != pause->origin.pid ||
		    !rules_apply(raw->origin.reason) || !lasts_over(&raw->count, middle_ns))
			continue;

		const struct wait_rule *rule = rules_match(rules, input->stack).rule;

		if (rule->asks_for_pause)
			return input;
		if (rule->is_in_pause)
			witness = input;
	}
	return witness;
}

struct labels *pause_labels(const struct raw_sample *pause, const struct raw_sample *thread)
{
	return LABELS_WITH(thread->labels,
			   { LABEL_THREADS, label_number(pause->count.visits).text });
}
