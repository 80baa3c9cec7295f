#include "exporter/sources/offcpu/causes/chain.h"

#include <arpa/inet.h>

#include "exporter/model/reason.h"
#include "exporter/sources/offcpu/causes/hop.h"
#include "exporter/sources/offcpu/causes/rivals.h"

struct trail {
	struct inquiry *inquiry;
	const struct note_chain *note; /* NULL for a wait that has not ended */
	GArray *causes;
	uint32_t tids[MAX_CAUSES + 1]; /* the waiter's, and then each cause's */
	bool is_cycle;
};

char *peer_text(const struct peer *peer)
{
	struct in6_addr address;
	char text[INET6_ADDRSTRLEN];

	memcpy(&address, peer->address, sizeof(address));
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return g_strdup_printf("%s:%u",
				       inet_ntop(AF_INET, &peer->address[12], text, sizeof(text)),
				       ntohs(peer->port));
	return g_strdup_printf("[%s]:%u", inet_ntop(AF_INET6, &address, text, sizeof(text)),
			       ntohs(peer->port));
}

static const char *relation_of(const struct link *link)
{
	if (link->reason == REASON_LOCK)
		return RELATION_HELD_LOCK;
	if (link->spell.flags & SPELL_BY_EXIT)
		return RELATION_EXITED;
	if (link->spell.flags & SPELL_ON_SOCKET || link->spell.kind == ENDER_PEER)
		return RELATION_REPLIED;
	return link->reason == REASON_SLEEP ? RELATION_SIGNALLED : RELATION_WOKE;
}

static struct stack_meaning spell_meaning(const struct trail *trail, const struct origin *thread,
					  const struct spell *spell, struct stack **ret_stack)
{
	*ret_stack = inquiry_spell_stack(trail->inquiry, thread, spell, &(bool){ false });
	return rules_match(trail->inquiry->rules, *ret_stack);
}

/* A lock's word can be taken for its owner only if the stack shows a lock that records one. */
static struct spell open_spell(const struct trail *trail, const struct open_thread *thread)
{
	struct spell spell = thread->seen.wait;
	AUTO(stack_unref) struct stack *stack = NULL;

	if (!thread->owner_tid)
		return spell;

	const struct wait_rule *rule =
		spell_meaning(trail, &thread->seen.past.origin, &spell, &stack).rule;

	if (thread->runtime_knows_owner ? rule->runtime_knows_owner : rule->records_owner) {
		spell.kind = ENDER_THREAD;
		spell.by.thread = (struct waker){ .tid = thread->owner_tid };
	}
	return spell;
}

/* Returns false if the probes did not read that thread. */
static bool hop_find(struct hop *hop, const struct trail *trail, uint32_t tid)
{
	const struct open_thread *open =
		trail->note ? NULL : evidence_open_thread(trail->inquiry->tools->evidence, tid);

	hop->past = open ? &open->seen.past : NULL;
	for (uint32_t i = 0; trail->note && !hop->past && i < trail->note->n_threads; i++)
		if (trail->note->threads[i].origin.tid == tid)
			hop->past = &trail->note->threads[i];
	for (int i = 0; hop->past && i < PAST_SPELLS; i++)
		if (hop->past->spells[i].end_ns && hop->past->spells[i].reason < REASON_COUNT)
			hop->spells[hop->n_spells++] = hop->past->spells[i];
	if (open && open->seen.wait.start_ns)
		hop->spells[hop->n_spells++] = open_spell(trail, open);
	return hop->past;
}

/* Sets the cause's labels and stack. Returns the reason of `wait`, which is NULL if it ran. */
static enum wait_reason describe(const struct trail *trail, const struct hop *hop,
				 const struct link *link, const struct spell *wait,
				 struct event *cause)
{
	const struct origin *origin = &hop->past->origin;
	AUTO(labels_unref)
	struct labels *thread = inquiry_thread_labels(trail->inquiry, origin, true);

	cause->tid = origin->tid;
	cause->cpu = origin->cpu;
	if (!wait) {
		bool mostly_ran = hop->ran_ns * 2 > hop->total_ns - hop->waited_ns;
		g_autofree char *function =
			mostly_ran ? samples_function(trail->inquiry, hop->ticks) : NULL;

		cause->labels = LABELS_WITH(thread, { LABEL_RELATION, relation_of(link) },
					    { LABEL_FUNCTION, function });
		return REASON_OTHER;
	}

	struct stack_meaning meaning = spell_meaning(trail, origin, wait, &cause->stack);
	enum wait_reason reason = rule_reason(meaning.rule, wait->reason);
	g_autofree char *function = g_strdup(meaning.function);

	if (wait->kind == ENDER_CPU && hop->ticks->len) {
		g_free(function);
		function = samples_function(trail->inquiry, hop->ticks);
	}
	cause->labels =
		LABELS_WITH(thread, { LABEL_RELATION, relation_of(link) },
			    { LABEL_REASON, reason_name(reason) },
			    { LABEL_DETAIL, wait_detail(reason, meaning.rule, cause->stack) },
			    { LABEL_FUNCTION, function },
			    { LABEL_DEVICE, wait->kind == ENDER_DISK ? wait->by.disk.name : NULL });
	return reason;
}

static void follow(struct trail *trail, const struct link *link);

static struct link next_link(const struct hop *hop, const struct lead *lead,
			     enum wait_reason reason)
{
	struct link link = { *lead->spell, &hop->past->origin, reason, lead->stretch };
	double share = MIN(1, (double)lead->stretch.weight_ns / hop->total_ns);

	/* Several waits are as one that is merged. */
	if (lead->members & (lead->members - 1))
		link.spell.flags |= SPELL_MERGED;
	else if (link.spell.kind == ENDER_THREAD)
		link.stretch.to_ns = spell_woken_ns(&link.spell);
	link.stretch.from_ns = MAX(link.stretch.from_ns, hop->stretch.from_ns);
	link.stretch.to_ns = MIN(link.stretch.to_ns, hop->stretch.to_ns);
	link.stretch.weight_ns = MIN(share * hop->stretch.weight_ns, stretch_ns(link.stretch));
	return link;
}

static uint64_t sampled_since(const GArray *causes, guint first)
{
	uint64_t total_ns = 0;

	for (guint i = first; i < causes->len; i++) {
		const GArray *samples = g_array_index(causes, struct event, i).samples;

		for (guint j = 0; samples && j < samples->len; j++)
			total_ns += g_array_index(samples, struct sample, j).value;
	}
	return total_ns;
}

static void add_hop(struct trail *trail, struct hop *hop, const struct link *link)
{
	struct event cause = cause_new(trail->inquiry, hop->stretch);
	struct lead lead = hop_find_lead(hop, link);
	bool is_followed = lead.spell;

	if (!is_followed)
		lead = hop_find_main_wait(hop);

	enum wait_reason reason = describe(trail, hop, link, lead.spell, &cause);
	guint index = trail->causes->len;

	g_array_append_val(trail->causes, cause);
	trail->tids[index + 1] = cause.tid;
	if (lead.spell && !trail->is_cycle) {
		struct link next = next_link(hop, &lead, reason);

		if (is_followed)
			follow(trail, &next);
		if (reason == REASON_LOCK && trail->causes->len == index + 1 &&
		    index + 1 < MAX_CAUSES)
			rivals_add_interpreter(trail->inquiry, next.waiter, cause.stack,
					       next.stretch, trail->causes);
	}

	/* In a cycle nobody is to blame, and each side shows its own wait. */
	uint64_t passed_on_ns = trail->is_cycle ? 0 : sampled_since(trail->causes, index + 1);

	g_array_index(trail->causes, struct event, index).samples =
		hop_samples(trail->inquiry, hop, &lead, passed_on_ns);
}

static bool has_met(const struct trail *trail, uint32_t tid)
{
	for (guint i = 0; i <= trail->causes->len; i++)
		if (trail->tids[i] == tid)
			return true;
	return false;
}

static void add_named(struct trail *trail, const struct link *link, const struct labels *who)
{
	struct event cause = cause_new(trail->inquiry, link->stretch);

	cause.labels = LABELS_WITH(who, { LABEL_RELATION, relation_of(link) });
	g_array_append_val(trail->causes, cause);
}

/* The wait for a runtime's lock that the waker had only just left, to hand that lock on; or NULL.
 */
static const struct spell *find_handover(const struct trail *trail, const struct hop *hop,
					 const struct link *link)
{
	for (unsigned int i = 0; link->reason == REASON_LOCK && i < hop->n_spells; i++) {
		const struct spell *spell = &hop->spells[i];
		AUTO(stack_unref) struct stack *stack = NULL;

		if (!((spell->flags | link->spell.flags) & (SPELL_ONGOING | SPELL_MERGED)) &&
		    spell_hands_over(spell, &link->spell) &&
		    spell->end_ns < spell_woken_ns(&link->spell) &&
		    spell_meaning(trail, &hop->past->origin, spell, &stack)
			    .rule->runtime_knows_owner)
			return spell;
	}
	return NULL;
}

/* The one ahead in the queue is only another victim, so its cause is this wait's too. */
static void follow_handover(struct trail *trail, const struct spell *ahead, const struct link *link)
{
	struct link next = { *ahead, link->waiter, link->reason, link->stretch };

	next.stretch.to_ns = MIN(next.stretch.to_ns, spell_woken_ns(ahead));
	next.stretch.weight_ns = MIN(next.stretch.weight_ns, stretch_ns(next.stretch));
	follow(trail, &next);
}

static void follow_thread(struct trail *trail, const struct link *link)
{
	g_autoptr(GArray) ticks = samples_new();
	struct hop hop = { .ticks = ticks };
	uint32_t tid = link->spell.by.thread.tid;

	/* Only waits that are all in progress make a cycle. Others are a request and its reply. */
	if (has_met(trail, tid) && !(link->spell.flags & SPELL_ONGOING))
		return;
	if (!hop_find(&hop, trail, tid))
		return;
	if (!hop.past->is_target) {
		AUTO(labels_unref)
		struct labels *process =
			inquiry_thread_labels(trail->inquiry, &hop.past->origin, false);

		add_named(trail, link, process);
		return;
	}

	const struct spell *ahead = find_handover(trail, &hop, link);

	if (ahead) {
		follow_handover(trail, ahead, link);
		return;
	}
	trail->is_cycle = has_met(trail, tid);
	hop_measure(&hop, trail->inquiry, link);
	if (hop.total_ns)
		add_hop(trail, &hop, link);
}

static void follow_contest(struct trail *trail, const struct link *link)
{
	AUTO(labels_unref)
	struct labels *waiter = inquiry_thread_labels(trail->inquiry, link->waiter, true);

	if (link->reason == REASON_THROTTLED)
		rivals_add_quota(trail->inquiry, labels_get(waiter, LABEL_CGROUP),
				 link->spell.by.contest, link->stretch, trail->causes);
	else if (link->spell.by.contest.holder_tid)
		rivals_add_cpu(trail->inquiry, link->waiter->tid, link->spell.by.contest, NULL,
			       link->stretch, trail->causes);
}

static void follow(struct trail *trail, const struct link *link)
{
	if (trail->causes->len >= MAX_CAUSES || !link->stretch.weight_ns ||
	    link->spell.flags & SPELL_TIMED_OUT)
		return;
	if (link->reason == REASON_GC) {
		rivals_add_collector(trail->inquiry, link->waiter->pid, false, link->stretch,
				     trail->causes);
	} else if (link->spell.kind == ENDER_THREAD) {
		follow_thread(trail, link);
	} else if (link->spell.kind == ENDER_CPU) {
		follow_contest(trail, link);
	} else if (link->spell.kind == ENDER_PEER) {
		g_autofree char *peer = peer_text(&link->spell.by.peer);
		AUTO(labels_unref) struct labels *who = LABELS_NEW({ LABEL_PEER, peer });

		add_named(trail, link, who);
	}
}

static void follow_first(struct trail *trail, const struct spell *wait, enum wait_reason reason)
{
	struct origin waiter = { .tid = trail->tids[0] };
	struct link link = { *wait, &waiter, reason, { wait->start_ns, wait->end_ns, 0 } };

	if (wait->kind == ENDER_THREAD)
		link.stretch.to_ns = spell_woken_ns(wait);
	link.stretch.weight_ns = stretch_ns(link.stretch);
	if (wait->kind == ENDER_DISK)
		rivals_add_writers(trail->inquiry, &wait->by.disk, link.stretch, trail->causes);
	else
		follow(trail, &link);
}

void chain_follow_ended(struct inquiry *inquiry, const struct note_chain *note,
			enum wait_reason reason, GArray *causes)
{
	struct trail trail = { inquiry, note, causes, .tids = { note->tid } };

	follow_first(&trail, &note->wait, reason);
}

bool chain_follow_ongoing(struct inquiry *inquiry, const struct open_thread *waiter,
			  enum wait_reason reason, uint64_t until_ns, GArray *causes)
{
	struct trail trail = { inquiry, NULL, causes, .tids = { waiter->seen.past.origin.tid } };
	struct spell wait = open_spell(&trail, waiter);

	wait.end_ns = MIN(wait.end_ns, until_ns);
	follow_first(&trail, &wait, reason);
	return trail.is_cycle;
}
