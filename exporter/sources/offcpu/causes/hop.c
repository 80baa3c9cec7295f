#include "exporter/sources/offcpu/causes/hop.h"

#include "exporter/base/clock.h"
#include "exporter/model/reason.h"

#define MAX_STACKS 48
/* A thousand threads can wait for one, so each looks at only so much of what it ran. */
#define MAX_SAMPLED_NS (uint64_t)(15 * NS_PER_SECOND)
#define MAX_TICKS 128
#define MAX_EXTENSION 16 /* times what a run of waits is known to have taken */
/* A request can be passed on a little before its sender has begun to wait. */
#define ASKED_SLACK_NS (10 * NS_PER_MS)

static uint64_t spell_time_within(const struct spell *spell, struct stretch stretch)
{
	uint64_t time_ns =
		time_within(spell->start_ns, spell->end_ns, stretch.from_ns, stretch.to_ns);

	if (!time_ns || !(spell->flags & SPELL_MERGED))
		return time_ns;
	return time_ns * MIN(1, spell->waited_us * 1e3 / (spell->end_ns - spell->start_ns));
}

/* A thread cannot have held a lock before another released it, or while it waited for it. */
static void hop_narrow(struct hop *hop, const struct link *link)
{
	hop->stretch = link->stretch;
	if (spell_has_hold(&link->spell) && !(link->spell.flags & (SPELL_MERGED | SPELL_ONGOING)))
		hop->stretch.from_ns = MAX(hop->stretch.from_ns, spell_asked_ns(&link->spell));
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

/* Whether the thread may have waited in the stretch before the spells that it still has. */
static bool has_forgotten(const struct hop *hop)
{
	for (unsigned int i = 0; i < hop->n_spells; i++)
		if (hop->spells[i].end_ns <= hop->stretch.from_ns)
			return false;
	return hop->n_spells >= PAST_SPELLS;
}

/* Takes the runs of short waits to have gone on before, in time that no sample accounts for. */
static void extend_runs(struct hop *hop, uint64_t missing_ns)
{
	uint64_t runs_ns = 0;

	for (unsigned int i = 0; i < hop->n_spells; i++)
		runs_ns += hop->spells[i].flags & SPELL_MERGED ? hop->times_ns[i] : 0;
	for (unsigned int i = 0; runs_ns && i < hop->n_spells; i++) {
		struct spell *spell = &hop->spells[i];
		uint64_t more_ns =
			MIN(MAX_EXTENSION, (double)missing_ns / runs_ns) * hop->times_ns[i];

		if (!(spell->flags & SPELL_MERGED))
			continue;
		spell->start_ns = MIN(spell->start_ns, hop->stretch.from_ns);
		hop->times_ns[i] += more_ns;
		hop->waited_ns += more_ns;
	}
}

/* Returns the CPU time that the thread's samples show in the stretch. */
static uint64_t take_ticks(struct hop *hop, const struct inquiry *inquiry, uint64_t *ret_period_ns)
{
	uint64_t length_ns = stretch_ns(hop->stretch), seen_ns = MIN(length_ns, MAX_SAMPLED_NS);
	struct timeline_range range = timeline_between(
		inquiry->tools->timeline, hop->stretch.to_ns - seen_ns, hop->stretch.to_ns);
	g_autoptr(GPtrArray) ticks = g_ptr_array_new();
	double sampled_ns = 0;

	for (const struct timed_sample *tick = range.first; tick < range.end; tick++) {
		if (tick->tid != hop->past->origin.tid || !tick->is_tick)
			continue;
		g_ptr_array_add(ticks, (gpointer)tick);
		sampled_ns += *ret_period_ns = tick->value;
	}
	for (guint i = 0; i < ticks->len; i += ticks->len / MAX_TICKS + 1) {
		const struct timed_sample *tick = ticks->pdata[i];

		samples_add_timed(hop->ticks, inquiry, tick, tick->value, false);
	}
	return seen_ns ? sampled_ns / seen_ns * length_ns : 0;
}

void hop_measure(struct hop *hop, const struct inquiry *inquiry, const struct link *link)
{
	hop_narrow(hop, link);

	uint64_t period_ns = 0, sampled_ns = take_ticks(hop, inquiry, &period_ns);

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
	hop->total_ns = MAX(hop->total_ns, hop->waited_ns);
	if (has_forgotten(hop))
		extend_runs(hop, hop->total_ns - hop->waited_ns -
					 MIN(sampled_ns, hop->total_ns - hop->waited_ns));
	/* What is left is time on the CPU only as far as the samples bear that out. */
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
	struct lead lead = { spell, 1U << index, .stretch = { spell->start_ns, spell->end_ns, 0 } };
	bool was_asked = spell_asked_ns(spell) + ASKED_SLACK_NS >= hop->stretch.from_ns;

	if (spell->flags & SPELL_MERGED || !spell_began_turn(spell, &link->spell))
		return lead;
	if (spell->kind == ENDER_THREAD && spell->reason == REASON_POLL && !was_asked)
		return lead;
	if (spell->kind == ENDER_THREAD && was_asked && hop->ran_ns * 2 < hop->total_ns)
		lead.stretch.from_ns = MIN(spell->start_ns, spell_asked_ns(spell));
	lead.stretch.weight_ns = time_within(lead.stretch.from_ns, lead.stretch.to_ns,
					     hop->stretch.from_ns, hop->stretch.to_ns);
	return lead;
}

struct lead hop_find_lead(const struct hop *hop, const struct link *link)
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

		/* A thread that got its fair share of a CPU was slow by its own work too. */
		if (spell->kind == ENDER_CPU && lead.stretch.weight_ns * 3 < hop->total_ns * 2)
			continue;
		if (lead.stretch.weight_ns > best.stretch.weight_ns)
			best = lead;
	}
	return best;
}

struct lead hop_find_main_wait(const struct hop *hop)
{
	struct lead longest = {};

	for (unsigned int i = 0; hop->waited_ns * 2 > hop->total_ns && i < hop->n_spells; i++) {
		struct lead lead = lead_of_group(hop, &hop->spells[i]);

		if (lead.stretch.weight_ns > longest.stretch.weight_ns)
			longest = lead;
	}
	return longest;
}

/* A thread that wanted a CPU was in the middle of what it ran before and after. */
static void add_runnable_samples(GArray *samples, const struct inquiry *inquiry,
				 const struct hop *hop, unsigned int index, uint64_t time_ns)
{
	uint64_t sampled_ns = 0;

	for (guint i = 0; i < hop->ticks->len; i++)
		sampled_ns += g_array_index(hop->ticks, struct sample, i).value;
	for (guint i = 0; i < hop->ticks->len; i++) {
		struct sample sample = g_array_index(hop->ticks, struct sample, i);
		AUTO(labels_unref)
		struct labels *labels = LABELS_WITH(
			sample.labels, { LABEL_REASON, reason_name(hop->spells[index].reason) });

		sample.type = inquiry->tools->offcpu_type;
		sample.labels = labels;
		sample.count = 0;
		sample.value = (double)sample.value / sampled_ns * time_ns;
		samples_add(samples, &sample);
	}
}

static void add_wait_sample(GArray *samples, const struct inquiry *inquiry, const struct hop *hop,
			    unsigned int index, uint64_t time_ns, const struct labels *thread)
{
	const struct spell *spell = &hop->spells[index];
	bool is_stand_in;
	struct stack *stack = inquiry_spell_stack(inquiry, &hop->past->origin, spell, &is_stand_in);
	enum wait_reason reason =
		rule_reason(rules_match(inquiry->rules, stack).rule, spell->reason);
	struct sample sample = {
		.type = inquiry->tools->offcpu_type,
		.labels = LABELS_WITH(thread, { LABEL_REASON, reason_name(reason) }),
		.stack = stack,
		.count = !is_stand_in,
		.value = time_ns,
		.cpu = hop->past->origin.cpu,
	};

	samples_add(samples, &sample);
	sample_clear(&sample);
}

GArray *hop_samples(const struct inquiry *inquiry, const struct hop *hop, const struct lead *lead,
		    uint64_t passed_on_ns)
{
	uint64_t weight_ns = hop->stretch.weight_ns;
	double lead_ns = (double)lead->stretch.weight_ns / hop->total_ns * weight_ns;
	double kept = passed_on_ns ? MAX(0, 1 - passed_on_ns / lead_ns) : 1;
	AUTO(labels_unref)
	struct labels *thread = inquiry_thread_labels(inquiry, &hop->past->origin, true);
	GArray *samples = samples_new();

	for (guint i = 0; i < hop->ticks->len; i++)
		samples_add(samples, &g_array_index(hop->ticks, struct sample, i));
	samples_fit(samples, MAX_STACKS, hop->ran_ns);
	for (unsigned int i = 0; i < hop->n_spells; i++) {
		uint64_t time_ns = hop->times_ns[i] * (lead->members >> i & 1 ? kept : 1);

		if (!time_ns)
			continue;
		if (hop->spells[i].kind == ENDER_CPU && hop->ticks->len)
			add_runnable_samples(samples, inquiry, hop, i, time_ns);
		else
			add_wait_sample(samples, inquiry, hop, i, time_ns, thread);
	}
	samples_add(samples,
		    &(struct sample){ .type = inquiry->tools->cpu_type,
				      .labels = thread,
				      .stack = inquiry->unsampled,
				      .value = hop->total_ns - hop->waited_ns - hop->ran_ns,
				      .cpu = hop->past->origin.cpu });
	samples_fit(samples, MAX_STACKS, weight_ns - MIN(passed_on_ns, weight_ns));
	return samples;
}
