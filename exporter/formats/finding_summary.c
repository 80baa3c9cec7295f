#include "exporter/formats/finding_summary.h"

#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/cgroups/identity.h"
#include "exporter/formats/notes.h"

#define MAX_ECHOES 3
#define SHORT_ID_DIGITS 12
/* A smaller change in the wakeups is not worth a sentence. */
#define MORE_TRAFFIC 1.5

/*
 * In the phrases, V is the victim, T the time, and X the cause's code and service. C is the code
 * alone, N a core, and F a file.
 */
static const struct {
	const char *name, *what, *why;
} kinds[FINDING_KINDS] = {
	[FINDING_CPU] = { "cpu", "$V took $T of CPU", " in $C" },
	[FINDING_LOAD] = { "load", "$V took $T of CPU for more work of the same kind", "" },
	[FINDING_NEW] = { "new", "$V is new, and took $T of CPU", ", mostly in $C" },
	[FINDING_BUILD] = { "build", "$V runs a new build of $F, and took $T of CPU", "" },
	[FINDING_IPC] = { "ipc", "$V ran slower, and took $T of CPU", " in $C" },
	[FINDING_BUSY] = { "busy", "$V was blocked on the CPU for $T", " by $C" },
	[FINDING_CORE] = { "core", "CPU $N was busy for $T while others had room",
			   ", mostly with $X" },
	[FINDING_STEAL] = { "steal", "The hypervisor kept this host's CPUs waiting for $T", "" },
	[FINDING_PRESSURE] = { "memory", "Some task on the host was short of memory for $T", "" },
	[FINDING_LOCK] = { "lock", "$V waited $T for a lock", " that $X held" },
	[FINDING_QUEUE] = { "queue", "$V waited $T for another of its threads",
			    ", which was in $C" },
	[FINDING_GC] = { "gc", "$V lost $T to its garbage collector", ", set off in $C" },
	[FINDING_QUOTA] = { "quota", "$V was throttled for $T by its CPU quota",
			    ", which $X used up" },
	[FINDING_NEIGHBOUR] = { "neighbour", "$V waited $T for a CPU", " that $X had" },
	[FINDING_RUNQUEUE] = { "runqueue", "$V waited $T for a CPU", " behind its own $C" },
	[FINDING_DISK] = { "disk", "$V waited $T for the disk", " that $X wrote to" },
	[FINDING_MEMORY] = { "memory", "$V waited $T for memory", " while $X faulted pages in" },
	[FINDING_DOWNSTREAM] = { "downstream", "$V waited $T for a reply", " that $X held up" },
	[FINDING_SLEEP] = { "sleep", "$V slept for $T in the middle of work", "" },
	[FINDING_WAIT] = { "wait", "$V waited $T in the middle of work", "" },
	[FINDING_GROWTH] = { .name = "growth" },
	[FINDING_OOM] = { .name = "oom" },
};

const char *finding_kind_name(enum finding_kind kind)
{
	return kinds[kind].name;
}

/* Many services are all `java`, so their pod, container or cgroup is added where it says more. */
static void append_service(GString *out, const struct service *service)
{
	const char *slash = strrchr(service->cgroup, '/'), *place = slash ? slash + 1 : "";
	struct cgroup_identity identity;

	if (service->pod) {
		g_string_append_printf(out, "%s (%s/%s)", service->comm, service->pod_namespace,
				       service->pod);
		return;
	}
	cgroup_identity_parse(service->cgroup, &identity);
	identity.container_id[SHORT_ID_DIGITS] = '\0';
	place = service->container ?: identity.container_id[0] ? identity.container_id : place;
	g_string_append(out, service->comm);
	if (place[0] && !g_str_has_prefix(place, service->comm))
		g_string_append_printf(out, " (%s)", place);
}

static void append_seconds(GString *out, double seconds)
{
	g_autofree char *text = nanoseconds_text(seconds < 0.001 ? 0 : seconds * NS_PER_SECOND);

	g_string_append(out, text);
}

static bool has_other_cause(const struct finding *finding)
{
	return finding->cause && finding->cause != finding->victim;
}

static void append_code(GString *out, const struct finding *finding, bool with_service)
{
	g_string_append(out, finding->function ?: "");
	if (finding->caller)
		g_string_append_printf(out, " (called from %s)", finding->caller);
	if (!with_service || !has_other_cause(finding))
		return;
	g_string_append(out, finding->function ? " of " : "");
	append_service(out, finding->cause);
}

static void append_phrase(GString *out, const char *phrase, const struct finding *finding)
{
	for (; *phrase; phrase++) {
		if (*phrase != '$') {
			g_string_append_c(out, *phrase);
			continue;
		}
		switch (*++phrase) {
		case 'V':
			append_service(out, finding->victim);
			break;
		case 'T':
			append_seconds(out, finding->seconds);
			break;
		case 'N':
			g_string_append(out, finding->core);
			break;
		case 'F':
			g_string_append(out, finding->file);
			break;
		default:
			append_code(out, finding, *phrase == 'X');
		}
	}
}

/* The victim's own function is its own cause for these, unless another service is. */
static bool names_cause(const struct finding *finding)
{
	if (has_other_cause(finding) && strstr(kinds[finding->kind].why, "$X"))
		return true;
	return finding->function &&
	       (finding->is_blamed || g_strcmp0(finding->function, finding->victim_function) != 0);
}

static void append_sentence(GString *out, const struct finding *finding)
{
	const char *const facts[] = { finding->detail, finding->device, finding->peer };
	bool has_facts = false;

	if (finding->victim_function)
		g_string_append_printf(out, "In %s, ", finding->victim_function);
	append_phrase(out, kinds[finding->kind].what, finding);
	for (size_t i = 0; i < G_N_ELEMENTS(facts); i++) {
		if (facts[i])
			g_string_append_printf(out, "%s%s", has_facts ? ", " : " (", facts[i]);
		has_facts |= facts[i] != NULL;
	}
	g_string_append(out, has_facts ? ")" : "");
	/* The lock's holder may in turn have waited for another service, which held no lock. */
	if (finding->kind == FINDING_LOCK && has_other_cause(finding))
		append_phrase(out, " because of $X", finding);
	else if (names_cause(finding))
		append_phrase(out, kinds[finding->kind].why, finding);
	g_string_append(out, "; ");
	append_seconds(out, finding->base_seconds);
	g_string_append(out, " before.");
}

static void append_echoes(GString *out, const GPtrArray *echoes)
{
	for (guint i = 0; i < MIN(echoes->len, MAX_ECHOES); i++) {
		const struct finding *echo = echoes->pdata[i];

		g_string_append(out, i ? "; " : " With it: ");
		append_phrase(out, kinds[echo->kind].what, echo);
		if (echo->kind == FINDING_CPU && echo->function)
			g_string_append_printf(out, " in %s", echo->function);
	}
	if (echoes->len > MAX_ECHOES)
		g_string_append_printf(out, "; and %u more", echoes->len - MAX_ECHOES);
	g_string_append(out, echoes->len ? "." : "");
}

static void append_rise(GString *out, struct rise rise)
{
	g_autofree char *from = g_format_size_full(rise.from_bytes, G_FORMAT_SIZE_IEC_UNITS);
	g_autofree char *to = g_format_size_full(rise.to_bytes, G_FORMAT_SIZE_IEC_UNITS);
	double seconds = (double)(rise.span.to_ns - rise.span.from_ns) / NS_PER_SECOND;

	g_string_append_printf(out, " steadily from %s to %s of anonymous memory in ", from, to);
	if (seconds >= 7200)
		g_string_append_printf(out, "%.1f h.", seconds / 3600);
	else
		g_string_append_printf(out, seconds >= 120 ? "%.0f min." : "%.0f s.",
				       seconds >= 120 ? seconds / 60 : seconds);
}

static void append_memory(GString *out, const struct finding *finding)
{
	g_autofree char *when = clock_format(finding->killed_ns);

	append_service(out, finding->victim);
	if (finding->n_kills == 1)
		g_string_append_printf(out, " was killed for lack of memory just after %s.", when);
	else if (finding->n_kills)
		g_string_append_printf(out,
				       " was killed %" G_GUINT64_FORMAT
				       " times for lack of memory, last just after %s.",
				       finding->n_kills, when);
	if (span_empty(finding->rise.span))
		return;
	g_string_append(out, finding->n_kills ? " It had grown" : " grew");
	append_rise(out, finding->rise);
}

char *finding_summary(const struct finding *finding)
{
	GString *out = g_string_new(NULL);

	if (finding_is_of_memory(finding)) {
		append_memory(out, finding);
		return g_string_free(out, false);
	}
	append_sentence(out, finding);
	if (finding->kind == FINDING_IPC)
		g_string_append_printf(out, " It ran %.2f instructions a cycle; %.2f before.",
				       finding->ipc, finding->base_ipc);
	if (finding->traffic >= MORE_TRAFFIC)
		g_string_append_printf(out, " It was woken for work %.1f times as often.",
				       finding->traffic);
	append_echoes(out, finding->echoes);
	return g_string_free(out, false);
}
