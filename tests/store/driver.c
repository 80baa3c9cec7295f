/*
 * driver PATH RETENTION_DAYS MAX_KB WINDOW_SECONDS
 *
 * Keeps a history at PATH, as fast as it is told to. For each line "N NOISE" on standard input it
 * adds the window that starts N windows after T0. That has one sample of `window_N` in the cgroup
 * /marker, one stall, a few in /spread, and NOISE others. Once the window is kept it prints N, the
 * number of windows written and of write errors, and the marker as a query finds it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/store/windows.h"

static int64_t number(const char *text)
{
	return g_ascii_strtoll(text, NULL, 10);
}

/* What else the format can hold: inlined functions, a runtime's frames, and several CPUs. */
static void add_spread(struct window *window)
{
	struct frame_line lines[] = { { "inner", "a.h", 3, 0 }, { "outer", "a.c", 70000, 0 } };
	AUTO(frame_unref)
	struct frame *native = frame_new(FRAME_KIND_NATIVE, "/bin/app", "b2", 1 << 30, lines, 2);
	AUTO(frame_unref)
	struct frame *script = frame_new("python", "[python]", "", 0,
					 &(struct frame_line){ "größe", "é.py", 5, 0 }, 1);

	for (uint32_t cpu = 1; cpu < 300; cpu *= 16) {
		struct whose whose = { .cgroup = "/spread", .cpu = cpu };
		AUTO(stack_unref)
		struct stack *stack =
			stack_new((struct frame *[]){ frame_ref(native), frame_ref(script) }, 2);

		add_stack(window, stack_ref(stack), cpu + 1, whose);
		whose.reason = "lock";
		add_stack(window, stack_ref(stack), cpu + 2, whose);
	}
}

static void add_window(struct history *history, GAsyncQueue *kept, const char *line, int64_t length)
{
	int64_t n = number(line);
	AUTO(window_unref) struct window *window = make_window(n * length, (n + 1) * length);
	g_autofree char *marker = g_strdup_printf("main@b1;window_%" PRId64, n);

	add_sample(window, marker, 1, .cgroup = "/marker");
	add_stall(window, marker, (n + 1) * NS_PER_MS, "runqueue");
	add_spread(window);
	add_noise(window, number(strchr(line, ' ')), 1000000);
	history_add(history, window);
	g_async_queue_pop(kept);

	struct history_stats stats = history_get_stats(history);
	g_autofree char *found = ask(history, "cgroup=/marker&at=" TIME, AT(n * length));

	printf("%" PRId64 " %" PRIu64 " %" PRIu64 " %s\n", n, stats.windows_written,
	       stats.write_errors, g_strchomp(found));
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return EXIT_FAILURE;

	g_autoptr(GAsyncQueue) kept = g_async_queue_new();
	struct history_options options = { .path = argv[1],
					   .retention_ns = number(argv[2]) * DAY * NS_PER_SECOND,
					   .retention_bytes = number(argv[3]) << 10,
					   .on_kept = push_kept,
					   .context = kept };
	AUTO(history_free) struct history *history = NULL;
	struct error err;

	if (history_new(&options, &history, &err) < 0) {
		fprintf(stderr, "%s\n", err.message);
		return EXIT_FAILURE;
	}
	for (char line[64]; fgets(line, sizeof(line), stdin);)
		add_window(history, kept, line, number(argv[4]));
	return EXIT_SUCCESS;
}
