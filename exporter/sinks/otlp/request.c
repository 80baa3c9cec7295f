#include "exporter/sinks/otlp/request.h"

#include "exporter/base/protobuf.h"
#include "exporter/cgroups/identity.h"
#include "exporter/sinks/otlp/batch.h"
#include "exporter/sinks/otlp/dictionary.h"
#include "exporter/sources/types.h"

#define PROFILE_ID_BYTES 16

/* The numbers of the fields in profiles.proto and common.proto, a message to a line. */
/* clang-format off */
enum field {
	REQUEST_RESOURCE = 1, REQUEST_DICTIONARY,
	RESOURCE = 1, RESOURCE_SCOPE,
	RESOURCE_ATTRIBUTE = 1,
	ATTRIBUTE_KEY = 1, ATTRIBUTE_VALUE,
	SCOPE = 1, SCOPE_PROFILE,
	SCOPE_NAME = 1, SCOPE_VERSION,
	SAMPLE_TYPE = 1, SAMPLE, TIME_NANOS, DURATION_NANOS, PERIOD_TYPE, PERIOD, PROFILE_ID,
	VALUE_TYPE = 1, VALUE_UNIT,
	SAMPLE_STACK = 1, SAMPLE_ATTRIBUTES, SAMPLE_LINK, SAMPLE_VALUES,
};
/* clang-format on */

struct writer {
	struct otlp_request *request;
	struct otlp_dictionary *dictionary;
	GString *out;
};

static const struct sample *next_sample(const struct writer *writer)
{
	return &g_array_index(writer->request->batch, struct sample, writer->request->next);
}

static bool has_more(const struct writer *writer)
{
	return writer->request->next < writer->request->batch->len &&
	       writer->out->len + otlp_dictionary_bytes(writer->dictionary)->len <
		       writer->request->max_bytes;
}

/* Returns 0 for a label that the resource or the link holds. */
static uint32_t attribute_of(struct otlp_dictionary *dictionary, const struct label *label)
{
	static const char *const elsewhere[] = { LABEL_CGROUP,	  LABEL_COMM,
						 LABEL_NAMESPACE, LABEL_POD,
						 LABEL_CONTAINER, LABEL_TRACE_ID,
						 LABEL_SPAN_ID,	  NULL };
	int64_t number = g_ascii_strtoll(label->value, NULL, 10);

	if (g_strv_contains(elsewhere, label->key))
		return 0;
	if (g_str_equal(label->key, LABEL_PID))
		return otlp_number_attribute(dictionary, "process.pid", number);
	if (g_str_equal(label->key, LABEL_TID))
		return otlp_number_attribute(dictionary, "thread.id", number);
	if (g_str_equal(label->key, LABEL_THREAD))
		return otlp_attribute(dictionary, "thread.name", label->value);

	g_autofree char *key = g_strconcat(
		label_own_key(label->key) ? "process.context." : "cpulens.", label->key, NULL);

	return otlp_attribute(dictionary, key, label->value);
}

static void put_sample(struct writer *writer, const struct sample *sample)
{
	GString *out = writer->out;
	struct trace_ids ids = labels_get_ids(sample->labels);
	size_t start = protobuf_begin(out, SAMPLE);

	protobuf_put_nonzero(out, SAMPLE_STACK, otlp_stack(writer->dictionary, sample->stack));

	size_t list = protobuf_begin(out, SAMPLE_ATTRIBUTES);

	for (uint32_t i = 0; i < sample->labels->count; i++) {
		uint32_t index = attribute_of(writer->dictionary, &sample->labels->items[i]);

		if (index)
			varint_append(out, index);
	}
	protobuf_end(out, list);
	protobuf_put_nonzero(out, SAMPLE_LINK, otlp_link(writer->dictionary, &ids));
	list = protobuf_begin(out, SAMPLE_VALUES);
	varint_append(out, sample->value);
	protobuf_end(out, list);
	protobuf_end(out, start);
}

static void put_value_type(struct writer *writer, enum field field, const char *name)
{
	struct profile_type type;

	profile_type_find(name, &type);

	/* Pyroscope refuses a sample type that is not a word. */
	g_autofree char *word = g_strcanon(g_strdup(type.value_name ?: name),
					   G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
	size_t start = protobuf_begin(writer->out, field);

	protobuf_put_number(writer->out, VALUE_TYPE, otlp_string(writer->dictionary, word));
	protobuf_put_number(writer->out, VALUE_UNIT,
			    otlp_string(writer->dictionary, profile_unit_name(type.unit)));
	protobuf_end(writer->out, start);
}

static uint64_t period_of(const struct window *window, const char *type)
{
	for (guint i = 0; i < window->types->len; i++)
		if (g_str_equal(g_array_index(window->types, struct window_type, i).name, type))
			return g_array_index(window->types, struct window_type, i).period;
	return 0;
}

/* A request that is tried again has the same ids, so a receiver can tell that it has had it. */
static void put_profile_id(struct writer *writer)
{
	const struct otlp_request *request = writer->request;
	g_autofree char *text = g_strdup_printf("%s %" G_GINT64_FORMAT " %u", request->host_name,
						request->window->end_ns, request->next);
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	guint8 digest[32];

	g_checksum_update(checksum, (guchar *)text, -1);
	g_checksum_get_digest(checksum, digest, &(gsize){ sizeof(digest) });
	protobuf_put_bytes(writer->out, PROFILE_ID, (char *)digest, PROFILE_ID_BYTES);
}

static void put_profile(struct writer *writer)
{
	const struct window *window = writer->request->window;
	const struct sample *first = next_sample(writer);
	size_t start = protobuf_begin(writer->out, SCOPE_PROFILE);

	put_value_type(writer, SAMPLE_TYPE, first->type);
	put_value_type(writer, PERIOD_TYPE, first->type);
	protobuf_put_number(writer->out, PERIOD, MAX(period_of(window, first->type), 1));
	protobuf_put_fixed(writer->out, TIME_NANOS, window->start_ns);
	protobuf_put_number(writer->out, DURATION_NANOS, window->end_ns - window->start_ns);
	put_profile_id(writer);
	do {
		put_sample(writer, next_sample(writer));
		writer->request->next++;
	} while (has_more(writer) && otlp_same_resource(first, next_sample(writer)) &&
		 g_str_equal(first->type, next_sample(writer)->type));
	protobuf_end(writer->out, start);
}

/* What its owners call it: the container, or else the systemd service, or else the process. */
static char *service_name(const struct labels *labels, const struct cgroup_identity *identity)
{
	const char *container = labels_get(labels, LABEL_CONTAINER);

	/* A user's whole session lies in user@UID.service. */
	if (container[0] || identity->container_id[0] ||
	    !g_str_has_suffix(identity->unit, ".service") ||
	    g_str_has_prefix(identity->unit, "user@"))
		return g_strdup(container[0] ? container : labels_get(labels, LABEL_COMM));
	return g_strndup(identity->unit, strlen(identity->unit) - strlen(".service"));
}

static void put_resource(struct writer *writer, const struct labels *labels)
{
	struct cgroup_identity identity;

	cgroup_identity_parse(labels_get(labels, LABEL_CGROUP), &identity);

	g_autofree char *service = service_name(labels, &identity);
	const struct label attributes[] = {
		{ "service.name", service },
		{ "host.name", writer->request->host_name },
		{ "process.executable.name", labels_get(labels, LABEL_COMM) },
		{ "process.linux.cgroup", labels_get(labels, LABEL_CGROUP) },
		{ "container.id", identity.container_id },
		{ identity.pod_uid[0] ? "k8s.container.name" : "container.name",
		  labels_get(labels, LABEL_CONTAINER) },
		{ "k8s.namespace.name", labels_get(labels, LABEL_NAMESPACE) },
		{ "k8s.pod.name", labels_get(labels, LABEL_POD) },
		{ "k8s.pod.uid", identity.pod_uid },
	};
	size_t start = protobuf_begin(writer->out, RESOURCE);

	for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++) {
		if (!attributes[i].value[0])
			continue;

		size_t attribute = protobuf_begin(writer->out, RESOURCE_ATTRIBUTE);

		protobuf_put_text(writer->out, ATTRIBUTE_KEY, attributes[i].key);
		otlp_put_text_value(writer->out, ATTRIBUTE_VALUE, attributes[i].value);
		protobuf_end(writer->out, attribute);
	}
	protobuf_end(writer->out, start);
}

static void put_resource_profiles(struct writer *writer)
{
	const struct sample *first = next_sample(writer);
	size_t start = protobuf_begin(writer->out, REQUEST_RESOURCE);

	put_resource(writer, first->labels);

	size_t profiles = protobuf_begin(writer->out, RESOURCE_SCOPE);
	size_t scope = protobuf_begin(writer->out, SCOPE);

	protobuf_put_text(writer->out, SCOPE_NAME, "cpulens");
	protobuf_put_text(writer->out, SCOPE_VERSION, CPULENS_VERSION);
	protobuf_end(writer->out, scope);
	do
		put_profile(writer);
	while (has_more(writer) && otlp_same_resource(first, next_sample(writer)));
	protobuf_end(writer->out, profiles);
	protobuf_end(writer->out, start);
}

GString *otlp_request_write(struct otlp_request *request)
{
	AUTO(otlp_dictionary_free) struct otlp_dictionary *dictionary = otlp_dictionary_new();
	struct writer writer = { request, dictionary, g_string_new(NULL) };
	const GString *tables = otlp_dictionary_bytes(dictionary);

	do
		put_resource_profiles(&writer);
	while (has_more(&writer));
	protobuf_put_bytes(writer.out, REQUEST_DICTIONARY, tables->str, tables->len);
	return writer.out;
}
