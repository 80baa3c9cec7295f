#include "exporter/sources/offcpu/causes/finding.h"

#include "exporter/sources/offcpu/causes/chain.h"
#include "exporter/sources/offcpu/causes/rivals.h"

static void note_subject(struct finding *finding, const struct spell *wait)
{
	if (wait->kind == ENDER_DISK)
		finding->device = g_strdup(wait->by.disk.name);
	else if (wait->kind == ENDER_PEER)
		finding->peer = peer_text(&wait->by.peer);
}

static void find_for_ongoing(struct inquiry *inquiry, const struct raw_sample *raw,
			     enum wait_reason reason, struct finding *finding)
{
	const struct open_thread *waiter =
		evidence_open_thread(inquiry->tools->evidence, raw->origin.tid);

	/* A later sweep may have found it in another wait. */
	if (!waiter || waiter->seen.wait.start_ns != raw->count.longest.start_ns)
		return;
	note_subject(finding, &waiter->seen.wait);
	finding->is_deadlock =
		chain_follow_ongoing(inquiry, waiter, reason, raw_end_ns(raw), finding->causes);
}

static void find_for_ended(struct inquiry *inquiry, const struct raw_sample *raw,
			   enum wait_reason reason, struct finding *finding)
{
	const struct note_chain *note =
		evidence_chain(inquiry->tools->evidence, raw->origin.tid, raw_end_ns(raw));

	if (!note)
		return;
	note_subject(finding, &note->wait);
	chain_follow_ended(inquiry, note, reason, finding->causes);
}

/* A pause first waits for all threads to stop, and then collects. The longer part is its cause. */
static void find_for_collection(struct inquiry *inquiry, const struct raw_sample *raw,
				struct stretch stretch, GArray *causes)
{
	uint64_t arrival_ns = raw_is_pause(raw) ? MIN(raw->count.objects, stretch.weight_ns) : 0;
	uint64_t stopped_ns = stretch.from_ns + arrival_ns;

	if (arrival_ns * 2 > stretch.weight_ns)
		rivals_add_latecomer(inquiry, raw->origin.pid,
				     (struct stretch){ stretch.from_ns, stopped_ns, arrival_ns },
				     causes);
	/* What else ran around a pause that collected nothing says nothing about it. */
	else if (!raw_is_pause(raw) || raw->count.woken)
		rivals_add_collector(inquiry, raw->origin.pid, raw_is_pause(raw),
				     (struct stretch){ stopped_ns, stretch.to_ns,
						       stretch.weight_ns - arrival_ns },
				     causes);
}

struct finding finding_make(struct inquiry *inquiry, const struct raw_sample *raw,
			    enum wait_reason reason)
{
	const struct holder *holder = &raw->count.longest.holder;
	const char *cgroup = labels_get(raw->labels, LABEL_CGROUP);
	uint64_t length_ns = raw->count.longest.length_ns, end_ns = raw_end_ns(raw);
	struct stretch stretch = { end_ns - length_ns, end_ns, length_ns };
	struct contest contest = { holder->tid, holder->tid ? holder->cpu : raw->origin.cpu,
				   holder->quota_levels };
	struct finding finding = {};

	if (length_ns < CAUSE_MIN_NS)
		return finding;
	finding.causes = events_new();
	if (reason == REASON_RUNQUEUE)
		rivals_add_cpu(inquiry, raw->origin.tid, contest, raw->holder, stretch,
			       finding.causes);
	else if (reason == REASON_THROTTLED)
		rivals_add_quota(inquiry, cgroup, contest, stretch, finding.causes);
	else if (reason == REASON_MEMORY)
		rivals_add_memory(inquiry, cgroup, stretch, finding.causes);
	else if (reason == REASON_GC)
		find_for_collection(inquiry, raw, stretch, finding.causes);
	else if (raw_is_ongoing(raw))
		find_for_ongoing(inquiry, raw, reason, &finding);
	else
		find_for_ended(inquiry, raw, reason, &finding);
	if (!finding.causes->len && reason == REASON_LOCK && raw->trace) {
		AUTO(stack_unref)
		struct stack *stack =
			inquiry->tools->symbolize(inquiry->tools->context, raw->trace);

		rivals_add_interpreter(inquiry, &raw->origin, stack, stretch, finding.causes);
	}
	if (!finding.causes->len)
		g_clear_pointer(&finding.causes, g_array_unref);
	return finding;
}

void finding_clear(struct finding *finding)
{
	g_clear_pointer(&finding->causes, g_array_unref);
	g_clear_pointer(&finding->device, g_free);
	g_clear_pointer(&finding->peer, g_free);
}
