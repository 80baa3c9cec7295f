#include "exporter/sources/offcpu/causes/chain.h"

#include <arpa/inet.h>

#include "exporter/base/clock.h"
#include "exporter/model/reason.h"
#include "exporter/sources/offcpu/causes/rivals.h"

#define MAX_STACKS 48
/* A request can be passed on a little before its sender has begun to wait. */
#define ASKED_SLACK_NS (10 * NS_PER_MS)

/* A wait, and the part of it that the next cause has to explain. */
struct link {
	struct spell spell;
	const struct origin *waiter;
	enum wait_reason reason;
	struct stretch stretch;
};

struct trail {
	struct inquiry *inquiry;
	const struct note_chain *note; /* NULL for a wait that has not ended */
	GArray *causes;
	uint32_t tids[MAX_CAUSES + 1]; /* the waiter's, and then each cause's */
	bool is_cycle;
};

/* What one thread did in one stretch. */
struct hop {
	const struct thread_past *past;
	struct stretch stretch;
	unsigned int n_spells;
	struct spell spells[PAST_SPELLS + 1];
	uint64_t times_ns[PAST_SPELLS + 1]; /* each spell's part of the stretch */
	uint64_t total_ns;		    /* the stretch, without what is beside the point */
	uint64_t waited_ns, ran_ns;
	GArray *ticks; /* from samples_new() */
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
	return link->reason == REASON_SLEEP || link->reason == REASON_OTHER ? RELATION_SIGNALLED :
									      RELATION_WOKE;
}

static uint64_t spell_time_within(const struct spell *spell, struct stretch stretch)
{
	uint64_t time_ns =
		time_within(spell->start_ns, spell->end_ns, stretch.from_ns, stretch.to_ns);

	if (!time_ns || !(spell->flags & SPELL_MERGED))
		return time_ns;
	return time_ns * MIN(1, spell->waited_us * 1e3 / (spell->end_ns - spell->start_ns));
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

	if (thread->owner_tid &&
	    spell_meaning(trail, &thread->seen.past.origin, &spell, &stack).rule->records_owner) {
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

/* A thread cannot have held a lock while it waited for that lock itself. */
static void hop_narrow(struct hop *hop, const struct link *link)
{
	hop->stretch = link->stretch;
	for (unsigned int i = 0; link->reason == REASON_LOCK && i < hop->n_spells; i++) {
		const struct spell *spell = &hop->spells[i];

		if (spells_share_queue(&link->spell, spell) && !(spell->flags & SPELL_ONGOING) &&
		    spell->end_ns < hop->stretch.to_ns)
			hop->stretch.from_ns = MAX(hop->stretch.from_ns, spell->end_ns);
	}
	hop->stretch.weight_ns = MIN(hop->stretch.weight_ns, stretch_ns(hop->stretch));
}

static bool is_ended_by(const struct spell *spell, uint32_t tid)
{
	return spell->kind == ENDER_THREAD && spell->by.thread.tid == tid;
}

static void hop_measure(struct hop *hop, const struct trail *trail, const struct link *link)
{
	const struct inquiry *inquiry = trail->inquiry;
	struct timeline_range range = timeline_between(inquiry->tools->timeline,
						       hop->stretch.from_ns, hop->stretch.to_ns);
	uint64_t sampled_ns = 0, period_ns = 0;

	hop->total_ns = stretch_ns(hop->stretch);
	for (unsigned int i = 0; i < hop->n_spells; i++) {
		const struct spell *spell = &hop->spells[i];
		uint64_t time_ns = spell_time_within(spell, hop->stretch);

		/* Between two requests it waited for its client, and its client not for it. */
		if (link->spell.flags & SPELL_MERGED && is_ended_by(spell, link->waiter->tid))
			hop->total_ns -= MIN(time_ns, hop->total_ns);
		else
			hop->waited_ns += hop->times_ns[i] = time_ns;
	}
	for (const struct timed_sample *tick = range.first; tick < range.end; tick++) {
		if (tick->tid != hop->past->origin.tid || !tick->is_tick)
			continue;
		samples_add_timed(hop->ticks, inquiry, tick, tick->value, false);
		sampled_ns += tick->value;
		period_ns = tick->value;
	}
	/* What is left need not be time on the CPU, since a thread forgets its older waits. */
	hop->total_ns = MAX(hop->total_ns, hop->waited_ns);
	hop->ran_ns = MIN(hop->total_ns - hop->waited_ns, sampled_ns * 3 / 2 + period_ns);
}

static bool have_same_ender(const struct spell *a, const struct spell *b)
{
	if (a->kind != b->kind || a->kind == ENDER_UNKNOWN)
		return a->kind == b->kind && plain_site(a->site) == plain_site(b->site);
	if (a->kind == ENDER_CPU)
		return a->reason == b->reason;
	if (a->kind == ENDER_THREAD)
		return a->by.thread.tid == b->by.thread.tid;
	return a->by.words[0] == b->by.words[0] && a->by.words[1] == b->by.words[1];
}

/* A group of a hop's spells that one ender ended. */
struct lead {
	const struct spell *spell; /* the longest of them, or NULL */
	unsigned int members;	   /* a bit for each */
	struct stretch stretch;	   /* its weight is their time */
};

static struct lead lead_of_group(const struct hop *hop, const struct spell *spell)
{
	struct lead lead = { .spell = spell, .stretch.from_ns = UINT64_MAX };
	uint64_t longest_ns = 0;

	for (unsigned int i = 0; i < hop->n_spells; i++) {
		const struct spell *other = &hop->spells[i];

		if (!hop->times_ns[i] || !have_same_ender(spell, other))
			continue;
		lead.members |= 1U << i;
		lead.spell = hop->times_ns[i] > longest_ns ? other : lead.spell;
		longest_ns = MAX(longest_ns, hop->times_ns[i]);
		lead.stretch.from_ns = MIN(lead.stretch.from_ns, other->start_ns);
		lead.stretch.to_ns = MAX(lead.stretch.to_ns, other->end_ns);
		lead.stretch.weight_ns += hop->times_ns[i];
	}
	return lead;
}

/*
 * An idle thread is woken by all its clients, and they are bystanders. Only the one wait that began
 * its last turn can be what it needed. The waker's whole piece of work counts for that wait if it
 * began within the stretch, since other clients may have woken an event loop meanwhile.
 */
static struct lead lead_at_home(const struct hop *hop, unsigned int index, const struct link *link)
{
	const struct spell *spell = &hop->spells[index];
	struct lead lead = { spell, 1U << index, { spell->start_ns, spell->end_ns, 0 } };

	if (spell->flags & SPELL_MERGED || !spell_began_turn(spell, &link->spell))
		return lead;
	if (spell->kind == ENDER_THREAD &&
	    spell_asked_ns(spell) + ASKED_SLACK_NS >= hop->stretch.from_ns &&
	    hop->ran_ns * 2 < hop->total_ns)
		lead.stretch.from_ns = MIN(spell->start_ns, spell_asked_ns(spell));
	lead.stretch.weight_ns = time_within(lead.stretch.from_ns, lead.stretch.to_ns,
					     hop->stretch.from_ns, hop->stretch.to_ns);
	return lead;
}

/* The waits that took most of the hop's time, and whose ender is to blame for them, if any did. */
static struct lead find_lead(const struct hop *hop, const struct link *link)
{
	struct lead best = { .stretch.weight_ns = hop->total_ns / 2 };

	for (unsigned int i = 0; i < hop->n_spells; i++) {
		const struct spell *spell = &hop->spells[i];
		/* A lock's holder needs whatever it waits for, even at its home. */
		bool is_idle = spell->flags & SPELL_AT_HOME && link->reason != REASON_LOCK;

		if (spell->kind == ENDER_UNKNOWN || spell->flags & SPELL_TIMED_OUT)
			continue;

		/* What blocks it now is what keeps the others waiting. */
		if (spell->flags & SPELL_ONGOING && spell->kind == ENDER_THREAD && hop->times_ns[i])
			return lead_of_group(hop, spell);

		struct lead lead = is_idle ? lead_at_home(hop, i, link) : lead_of_group(hop, spell);

		if (lead.stretch.weight_ns > best.stretch.weight_ns)
			best = lead;
	}
	return best;
}

/* Without a lead, the waits that the hop's labels describe; or none, if it mostly ran. */
static const struct spell *find_main_wait(const struct hop *hop)
{
	const struct spell *longest = NULL;
	uint64_t longest_ns = 0;

	for (unsigned int i = 0; hop->waited_ns * 2 > hop->total_ns && i < hop->n_spells; i++) {
		struct lead lead = lead_of_group(hop, &hop->spells[i]);

		if (lead.stretch.weight_ns > longest_ns) {
			longest = lead.spell;
			longest_ns = lead.stretch.weight_ns;
		}
	}
	return longest;
}

static enum wait_reason final_reason(const struct spell *spell, const struct wait_rule *rule)
{
	return rule->role == ROLE_LOCK && rules_apply(spell->reason) ? REASON_LOCK : spell->reason;
}

static void add_wait_sample(GArray *samples, const struct trail *trail, const struct hop *hop,
			    unsigned int index, const struct labels *thread)
{
	const struct spell *spell = &hop->spells[index];
	bool is_stand_in;
	struct stack *stack =
		inquiry_spell_stack(trail->inquiry, &hop->past->origin, spell, &is_stand_in);
	enum wait_reason reason =
		final_reason(spell, rules_match(trail->inquiry->rules, stack).rule);
	struct sample sample = {
		.type = trail->inquiry->tools->offcpu_type,
		.labels = LABELS_WITH(thread, { LABEL_REASON, reason_name(reason) }),
		.stack = stack,
		.count = !is_stand_in,
		.value = hop->times_ns[index],
		.cpu = hop->past->origin.cpu,
	};

	samples_add(samples, &sample);
	sample_clear(&sample);
}

/* All that it did but for the spells in `left_out`, scaled to `total_ns`. */
static GArray *hop_samples(const struct trail *trail, const struct hop *hop, unsigned int left_out,
			   uint64_t total_ns)
{
	AUTO(labels_unref)
	struct labels *thread = inquiry_thread_labels(trail->inquiry, &hop->past->origin, true);
	GArray *samples = samples_new();

	for (guint i = 0; i < hop->ticks->len; i++)
		samples_add(samples, &g_array_index(hop->ticks, struct sample, i));
	samples_fit(samples, MAX_STACKS, hop->ran_ns);
	for (unsigned int i = 0; i < hop->n_spells; i++)
		if (hop->times_ns[i] && !(left_out >> i & 1))
			add_wait_sample(samples, trail, hop, i, thread);
	samples_add(samples,
		    &(struct sample){ .type = trail->inquiry->tools->cpu_type,
				      .labels = thread,
				      .stack = trail->inquiry->unsampled,
				      .value = hop->total_ns - hop->waited_ns - hop->ran_ns,
				      .cpu = hop->past->origin.cpu });
	samples_fit(samples, MAX_STACKS, total_ns);
	return samples;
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
		g_autofree char *function = samples_function(trail->inquiry, hop->ticks);

		cause->labels = LABELS_WITH(thread, { LABEL_RELATION, relation_of(link) },
					    { LABEL_FUNCTION, function });
		return REASON_OTHER;
	}

	struct stack_meaning meaning = spell_meaning(trail, origin, wait, &cause->stack);
	enum wait_reason reason = final_reason(wait, meaning.rule);

	cause->labels =
		LABELS_WITH(thread, { LABEL_RELATION, relation_of(link) },
			    { LABEL_REASON, reason_name(reason) },
			    { LABEL_DETAIL, wait_detail(reason, meaning.rule, cause->stack) },
			    { LABEL_FUNCTION, meaning.function },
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
	struct lead lead = find_lead(hop, link);
	enum wait_reason reason =
		describe(trail, hop, link, lead.spell ?: find_main_wait(hop), &cause);
	guint index = trail->causes->len;

	g_array_append_val(trail->causes, cause);
	trail->tids[index + 1] = cause.tid;
	if (lead.spell && !trail->is_cycle) {
		struct link next = next_link(hop, &lead, reason);

		follow(trail, &next);
	}

	/* In a cycle nobody is to blame, and each side shows its own wait. */
	uint64_t passed_on_ns = trail->is_cycle ? 0 : sampled_since(trail->causes, index + 1);

	g_array_index(trail->causes, struct event, index).samples =
		hop_samples(trail, hop, passed_on_ns ? lead.members : 0,
			    hop->stretch.weight_ns - MIN(passed_on_ns, hop->stretch.weight_ns));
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
	trail->is_cycle = has_met(trail, tid);
	hop_narrow(&hop, link);
	hop_measure(&hop, trail, link);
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
	if (link->spell.kind == ENDER_THREAD) {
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
