/* Made-up windows, and queries spelled as in a URL, for the tests of profiles and of the store. */
#pragma once

#include <string.h>

#include "exporter/formats/format.h"
#include "exporter/query/query.h"
#include "exporter/sinks/store/history.h"
#include "exporter/sources/types.h"

#define PERIOD_NS (10 * NS_PER_MS)

/* Times are seconds after T0, a midnight. */
#define T0 INT64_C(1767225600)
#define HOUR INT64_C(3600)
#define DAY (24 * HOUR)

static inline int64_t time_ns(int64_t second)
{
	return (T0 + second) * NS_PER_SECOND;
}

static inline struct window *make_window(int64_t from, int64_t to)
{
	struct window *window = window_new(time_ns(from), time_ns(to));
	struct window_type types[] = { { cpu_type.name, PERIOD_NS, 0 },
				       { offcpu_type.name, 0, 0 } };

	g_array_append_vals(window->types, types, G_N_ELEMENTS(types));
	return window;
}

/* `folded` is as in that format. A name such as "work@b1" is in a file with that build id. */
static inline struct stack *make_stack(const char *folded, uint64_t offset)
{
	g_auto(GStrv) names = g_strsplit(folded, ";", -1);
	g_autoptr(GPtrArray) frames = g_ptr_array_new();

	for (guint i = g_strv_length(names); i > 0; i--) {
		g_auto(GStrv) parts = g_strsplit(names[i - 1], "@", 2);
		struct frame_line line = { parts[0], "app.c", i, 0 };

		g_ptr_array_add(frames, frame_new(FRAME_KIND_NATIVE, "/bin/app", parts[1],
						  offset + i, &line, 1));
	}
	return stack_new((void *)frames->pdata, frames->len);
}

/* Whose a sample is. Each field has a default, and one with a reason is off the CPU. */
struct whose {
	const char *type, *cgroup, *comm, *thread, *reason;
	uint32_t pid, tid, cpu;
	struct label other;
};

static inline struct labels *make_labels(struct whose whose)
{
	struct label_number pid = label_number(whose.pid ?: 7), tid = label_number(whose.tid);

	return LABELS_NEW(
		{ LABEL_CGROUP, whose.cgroup ?: "/app" }, { LABEL_COMM, whose.comm ?: "app" },
		{ LABEL_THREAD, whose.thread ?: "worker" }, { LABEL_REASON, whose.reason },
		{ LABEL_PID, pid.text }, { LABEL_TID, tid.text }, whose.other);
}

/* Takes over `stack`. */
static inline struct sample make_sample(struct stack *stack, uint64_t count, struct whose whose)
{
	return (struct sample){
		.type = whose.type ?: (whose.reason ? offcpu_type : cpu_type).name,
		.labels = make_labels(whose),
		.stack = stack,
		.count = count,
		.value = count * (whose.reason ? 1234567 : PERIOD_NS),
		.cpu = whose.cpu,
	};
}

/* The arguments after `count` are fields of `struct whose`. */
#define add_sample(window, folded, count, ...) \
	add_stack((window), make_stack((folded), 0), (count), (struct whose){ __VA_ARGS__ })

static inline void add_stack(struct window *window, struct stack *stack, uint64_t count,
			     struct whose whose)
{
	struct sample sample = make_sample(stack, count, whose);

	g_array_append_val(window->samples, sample);
}

/* It ends in the middle of the window. */
static inline struct event add_stall(struct window *window, const char *folded, int64_t duration_ns,
				     const char *reason)
{
	struct event stall = {
		.type = offcpu_type.name,
		.end_ns = window->start_ns + (window->end_ns - window->start_ns) / 2 + 1234,
		.duration_ns = duration_ns,
		.tid = 8 + window->events->len,
		.cpu = 2,
		.labels = make_labels((struct whose){ .reason = reason }),
		.stack = make_stack(folded, 0),
	};
	struct whose hog = { .cgroup = "/batch",
			     .comm = "hog",
			     .thread = "",
			     .pid = 9,
			     .other = { LABEL_RELATION, RELATION_HELD_CPU } };

	if (g_str_equal(reason, "runqueue"))
		event_add_cause(&stall, make_labels(hog));
	g_array_append_val(window->events, stall);
	return stall;
}

/* Samples that depend only on the window's time, drawn from `n_functions` names. */
static inline void add_noise(struct window *window, int n_samples, int n_functions)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(window->start_ns / NS_PER_SECOND);

	for (int i = 0; i < n_samples; i++) {
		uint32_t draw = g_rand_int(rand);
		g_autofree char *folded =
			g_strdup_printf("main;noise;caller_%u;callee_%u", draw % 3,
					g_rand_int_range(rand, 0, n_functions));

		add_sample(window, folded, 1 + draw % 5, .cpu = draw >> 8 & 3,
			   .reason = draw % 7 ? NULL : "disk");
	}
}

/* An `on_kept` whose context is a GAsyncQueue, from which a test pops to wait for its window. */
static inline void push_kept(void *queue, struct window *window)
{
	g_async_queue_push(queue, window);
}

/* In memory. */
static inline struct history *history_of(struct window *window)
{
	struct history_options options = { .path = "", .retention_ns = DAY * NS_PER_SECOND };
	struct history *history;
	int r = history_new(&options, &history, &(struct error){});

	g_assert_cmpint(r, ==, 0);
	history_add(history, window);
	return history;
}

static inline int parse_request(struct profile_request *request, char *query, struct error *err)
{
	for (char *value; (value = strsep(&query, "&")) && value[0];) {
		const char *name = strsep(&value, "=");
		int r = profile_request_set(request, name, value, err);

		if (r < 0)
			return r;
	}
	return profile_format_choose(request, &(const struct profile_format *){ NULL }, err) ?:
		       profile_request_finish(request, err);
}

/* Returns the reply's text, or the errno's name and the message. */
G_GNUC_PRINTF(2, 3) static inline char *ask(struct history *history, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *query = g_strdup_vprintf(format, args);
	va_end(args);

	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_PROFILE, time_ns(1000 * DAY));
	AUTO(profile_answer_free) struct profile_answer *answer = NULL;
	g_autoptr(GBytes) bytes = NULL;
	const struct profile_format *chosen;
	struct error err;

	request->format = folded_format.name;

	int r = parse_request(request, query, &err) ?:
			query_profile(&(struct query_sources){ .history = history }, request,
				      &answer, &err);

	if (r == 0)
		r = profile_format_choose(request, &chosen, &err) ?:
			    profile_format_write(chosen, answer, &bytes, &err);
	if (r != 0)
		return g_strdup_printf("%s: %s", strerrorname_np(-r), err.message);

	return g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

/* For ask(): "from=" TIME "&to=" TIME takes AT(second) twice. */
#define TIME "%" G_GINT64_FORMAT
#define RANGE "from=" TIME "&to=" TIME
#define AT(second) (T0 + (second))

#define assert_answer(expected, history, ...)                     \
	do {                                                      \
		g_autofree char *got = ask(history, __VA_ARGS__); \
		assert_string_equal(got, expected);               \
	} while (0)

#define assert_answer_has(part, history, ...)                     \
	do {                                                      \
		g_autofree char *got = ask(history, __VA_ARGS__); \
		if (!strstr(got, part))                           \
			fail_msg("no \"%s\" in: %s", part, got);  \
	} while (0)
