#include "exporter/formats/findings.h"

#include <errno.h>
#include <math.h>

#include "exporter/formats/finding_summary.h"
#include "exporter/formats/link.h"
#include "exporter/formats/notes.h"
#include "exporter/query/filter.h"
#include "exporter/sources/types.h"

#define LEAK_SECONDS "30"

int findings_choose_format(const struct profile_request *request, bool is_text_default,
			   bool *ret_is_text, struct error *err)
{
	const char *format = request->format ?: is_text_default ? "text" : "json";

	*ret_is_text = g_str_equal(format, "text");
	if (*ret_is_text || g_str_equal(format, "json"))
		return 0;
	return error_set(err, -EINVAL, "bad format=%.80s: expected json or text", format);
}

/* Times are written to the millisecond, and a rounded one must not reach into the window before. */
static struct span in_whole_ms(struct span span)
{
	return (struct span){ (span.from_ns + NS_PER_MS - 1) / NS_PER_MS * NS_PER_MS, span.to_ns };
}

static void add_span(GString *query, const char *from_name, const char *to_name, struct span span)
{
	g_autofree char *from = clock_format(in_whole_ms(span).from_ns);
	g_autofree char *to = clock_format(span.to_ns);

	link_add_parameter(query, from_name, from);
	link_add_parameter(query, to_name, to);
}

static const char *proving_type(const struct finding *finding)
{
	if (finding->kind == FINDING_STEAL || finding->kind == FINDING_PRESSURE)
		return host_type.name;
	if (finding->kind == FINDING_IPC)
		return "cycles";
	if (finding->kind < FINDING_LOCK || finding->is_on_cpu)
		return cpu_type.name;
	return finding->is_blamed ? blame_type.name : offcpu_type.name;
}

/* The request's other filters narrowed the figures, so they narrow the profile too. */
static void add_filters(GString *query, const struct selection *selection)
{
	static const char *const replaced[] = { LABEL_CGROUP, LABEL_NAMESPACE,
						LABEL_POD,    LABEL_CONTAINER,
						LABEL_COMM,   LABEL_REASON,
						NULL };

	for (unsigned int i = 0; i < selection->n_filters; i++) {
		const struct label_filter *filter = &selection->filters[i];

		if (!g_strv_contains(replaced, filter->key) && filter->wanted[0])
			link_add_parameter(query, filter->name, filter->given ?: filter->wanted);
	}
}

/* The parameters of the recording that finds a service's leak. */
static char *leak_search_of(const struct service *service)
{
	GString *query = g_string_new(NULL);

	link_add_parameter(query, "type", inuse_type.name);
	/* A container that is started again after a kill has a new cgroup. */
	if (service->pod) {
		link_add_parameter(query, LABEL_NAMESPACE, service->pod_namespace);
		link_add_parameter(query, LABEL_POD, service->pod);
	} else if (service->cgroup[0] == '/') {
		link_add_parameter(query, LABEL_CGROUP, service->cgroup);
	}
	link_add_parameter(query, LABEL_COMM, service->comm);
	link_add_parameter(query, "seconds", LEAK_SECONDS);
	return g_string_free(query, false);
}

/* The parameters of the profile that proves the finding, or for memory, finds the leak. */
static char *proof_of(const struct explanation *explanation, const struct finding *finding)
{
	const struct service *service = finding->victim ?: finding->cause;

	if (service && finding_is_of_memory(finding))
		return leak_search_of(service);

	const char *type = proving_type(finding);
	GString *query = g_string_new(NULL);

	link_add_parameter(query, "type", type);
	if (service && !service->has_moved && service->cgroup[0] == '/')
		link_add_parameter(query, LABEL_CGROUP, service->cgroup);
	if (service) {
		link_add_parameter(query, LABEL_COMM, service->comm);
		add_filters(query, explanation->selection);
	}
	if (finding->reason && type != cpu_type.name)
		link_add_parameter(query, LABEL_REASON, finding->reason);
	if (type == offcpu_type.name)
		link_add_parameter(query, LABEL_IDLE, IDLE_EXCLUDE);
	if (finding->core)
		link_add_parameter(query, "cpu", finding->core);
	add_span(query, "from", "to", explanation->range);
	add_span(query, "base_from", "base_to", explanation->base);
	return g_string_free(query, false);
}

static void add_text(cJSON *json, const char *name, const char *text)
{
	if (text && text[0])
		cJSON_AddStringToObject(json, name, text);
}

static void add_service(cJSON *json, const char *prefix, const struct service *service)
{
	const struct label fields[] = {
		{ LABEL_CGROUP, service->cgroup }, { LABEL_NAMESPACE, service->pod_namespace },
		{ LABEL_POD, service->pod },	   { LABEL_CONTAINER, service->container },
		{ LABEL_COMM, service->comm },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		g_autofree char *name = g_strconcat(prefix, fields[i].key, NULL);

		add_text(json, name, fields[i].value);
	}
}

static cJSON *finding_json(const struct explanation *explanation, const struct finding *finding,
			   const char *external_url)
{
	const struct service *service = finding->victim ?: finding->cause;
	g_autofree char *summary = finding_summary(finding),
			*proof = proof_of(explanation, finding);
	cJSON *json = cJSON_CreateObject();

	add_text(json, "kind", finding_kind_name(finding->kind));
	cJSON_AddNumberToObject(json, "seconds", round(finding->lost_seconds * 1000) / 1000);
	if (!span_empty(finding->rise.span))
		cJSON_AddNumberToObject(json, "bytes", round(rise_bytes(finding->rise)));
	if (service)
		add_service(json, "", service);
	if (finding->cause && finding->cause != service)
		add_service(json, "cause_", finding->cause);
	add_text(json, "function", finding->function);
	add_text(json, "summary", summary);
	json_add_link(json, "profile", external_url, proof);
	return json;
}

GBytes *findings_json(const struct explanation *explanation, const char *external_url)
{
	AUTO(cJSON_Delete) cJSON *json = cJSON_CreateObject();

	json_add_range(json, in_whole_ms(explanation->range).from_ns, explanation->range.to_ns);
	if (!span_empty(explanation->base)) {
		json_add_time(json, "base_from", in_whole_ms(explanation->base).from_ns);
		json_add_time(json, "base_to", explanation->base.to_ns);
	}

	cJSON *findings = cJSON_AddArrayToObject(json, "findings");
	cJSON *notes = cJSON_AddArrayToObject(json, "notes");

	for (guint i = 0; i < explanation->findings->len; i++)
		cJSON_AddItemToArray(
			findings,
			finding_json(explanation, explanation->findings->pdata[i], external_url));
	for (guint i = 0; i < explanation->notes->len; i++)
		cJSON_AddItemToArray(notes, cJSON_CreateString(explanation->notes->pdata[i]));
	return json_bytes(json);
}

static void append_span(GString *out, const char *name, struct span span)
{
	g_autofree char *from = clock_format(in_whole_ms(span).from_ns);
	g_autofree char *to = clock_format(span.to_ns);
	g_autofree char *length = nanoseconds_text(span.to_ns - span.from_ns);

	g_string_append_printf(out, "%-7s%s to %s (%s)\n", name, from, to, length);
}

static void append_finding(GString *out, const struct explanation *explanation, guint index,
			   const char *external_url)
{
	const struct finding *finding = explanation->findings->pdata[index];
	g_autofree char *summary = finding_summary(finding),
			*proof = proof_of(explanation, finding);
	g_autofree char *lost = nanoseconds_text(finding->lost_seconds * NS_PER_SECOND);
	g_autofree char *link = profile_address(external_url, proof);

	g_string_append_printf(out, "\n%u. %s", index + 1, finding_kind_name(finding->kind));
	if (!finding_is_of_memory(finding))
		g_string_append_printf(out, ", +%s", lost);
	g_string_append(out, ": ");
	append_harmless(out, summary, '\n');
	g_string_append_printf(out, "\n   %s\n", link);
}

GBytes *findings_text(const struct explanation *explanation, const char *external_url)
{
	GString *out = g_string_new(NULL);

	append_span(out, "Range:", explanation->range);
	if (!span_empty(explanation->base))
		append_span(out, "Base:", explanation->base);
	for (guint i = 0; i < explanation->notes->len; i++)
		g_string_append_printf(out, "%s\n", (char *)explanation->notes->pdata[i]);
	if (!span_empty(explanation->base) && !explanation->findings->len)
		g_string_append(out, "\nNothing changed by more than its usual noise.\n");
	for (guint i = 0; i < explanation->findings->len; i++)
		append_finding(out, explanation, i, external_url);
	return g_string_free_to_bytes(out);
}
