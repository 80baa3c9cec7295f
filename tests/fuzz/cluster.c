#include <string.h>

#include "exporter/cgroups/name_files.h"
#include "exporter/runtimes/thread_context.h"
#include "exporter/sinks/otlp/headers.h"
#include "exporter/sinks/otlp/position.h"
#include "exporter/sinks/otlp/reply.h"
#include "tests/fuzz/fuzz.h"

FUZZ(pod_names)
{
	struct cgroup_identity pod = {}, log = {}, docker = {};

	if (name_parse_pod_folder(input.text, &pod))
		g_assert_true(g_str_has_prefix(input.text, pod.pod_namespace) &&
			      g_str_has_suffix(input.text, pod.pod_uid));
	if (name_parse_container_log(input.text, &log))
		g_assert_true(g_str_has_prefix(input.text, log.pod) &&
			      strlen(log.container_id) >= SHORT_ID_DIGITS);
	if (name_parse_docker_config(input.text, &docker))
		g_assert_true(docker.container[0] && g_str_is_ascii(docker.container));
}

FUZZ(otlp_headers)
{
	g_auto(GStrv) headers = NULL;
	struct error err = {};

	if (refused(otlp_headers_parse((const char *)input.bytes, input.size, &headers, &err),
		    &err))
		return;
	for (char **header = headers; *header; header++)
		g_assert_true(strstr(*header, ": ") && !strpbrk(*header, "\r\n"));

	g_autofree char *shown = otlp_headers_redact(headers, input.text, strlen(input.text));

	g_assert_true(g_utf8_validate(shown, -1, NULL) && !strchr(shown, '\n'));
}

static void check_inside(struct otlp_bytes part, struct otlp_bytes whole)
{
	g_assert_true(!part.size_bytes ||
		      (part.data >= whole.data &&
		       part.data + part.size_bytes <= whole.data + whole.size_bytes));
}

FUZZ(otlp_reply)
{
	struct otlp_bytes body = { (const char *)input.bytes, input.size };

	check_inside(otlp_parse_status(body), body);
	check_inside(otlp_parse_success(body).message, body);
}

FUZZ(otlp_position)
{
	struct otlp_position position;

	if (otlp_position_parse(input.text, &position))
		g_assert_cmpint(position.start_ns, >=, 0);
}

static size_t read_input(void *context, uint64_t address, void *ret, size_t size_bytes)
{
	const struct input *input = context;

	if (address > input->size || size_bytes > input->size - address)
		return 0;
	memcpy(ret, input->bytes + address, size_bytes);
	return size_bytes;
}

/* The input is a file that is mapped at address 0. */
FUZZ(thread_context)
{
	const struct memory memory = { read_input, &input };
	struct thread_context_place place;

	for (int is_program = 0; is_program < 2; is_program++)
		if (thread_context_find_in_file(
			    &memory, &(struct context_file){ .is_program = is_program }, &place))
			g_assert_cmpint(ABS(place.offset), <, 16 << 20);
}
