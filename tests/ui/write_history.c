/* write_history PATH: stores a minute of a made-up service, ending a minute ago, for the page. */
#include <stdio.h>
#include <stdlib.h>

#include "exporter/model/reason.h"
#include "tests/store/windows.h"

static struct event *add_known_stall(struct window *window, const char *folded, int64_t ms,
				     struct whose whose)
{
	add_stall(window, folded, ms * NS_PER_MS, whose.reason);

	struct event *stall = &g_array_index(window->events, struct event, window->events->len - 1);

	labels_unref(stall->labels);
	stall->labels =
		LABELS_NEW({ LABEL_CGROUP, "/app" }, { LABEL_COMM, "app" }, { LABEL_PID, "7" },
			   { LABEL_THREAD, whose.thread }, { LABEL_REASON, whose.reason },
			   whose.other, { LABEL_FUNCTION, strrchr(folded, ';') + 1 });
	stall->tid = whose.tid;
	stall->count = 1;
	return stall;
}

static void add_stalls(struct window *window)
{
	struct whose worker = { .thread = "worker", .reason = "lock", .tid = 12 };
	struct whose loop = { .thread = "loop", .tid = 11 };
	struct sample samples[] = { make_sample(make_stack("main;serve;scan", 0), 25, loop),
				    make_sample(make_stack("main;serve;reply", 0), 5, loop) };

	worker.other = (struct label){ LABEL_DETAIL, "row lock" };
	add_known_stall(window, "main;update_<b>", 400, worker)->count = 20;
	loop.reason = REASON_NAME_BUSY;
	add_known_stall(window, "main;serve", 300, loop)->samples =
		g_array_append_vals(samples_new(), samples, G_N_ELEMENTS(samples));
	add_known_stall(window, "main;tick", 40, loop);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return EXIT_FAILURE;

	g_autoptr(GAsyncQueue) kept = g_async_queue_new();
	struct history_options options = { .path = argv[1],
					   .retention_ns = DAY * NS_PER_SECOND,
					   .retention_bytes = 100 << 20,
					   .on_kept = push_kept,
					   .context = kept };
	AUTO(history_free) struct history *history = NULL;
	int64_t start = clock_wall_ns() / NS_PER_SECOND - T0 - 120;
	struct error err;

	if (history_new(&options, &history, &err) < 0) {
		fprintf(stderr, "%s\n", err.message);
		return EXIT_FAILURE;
	}
	for (int64_t from = start; from < start + 60; from += 10) {
		AUTO(window_unref) struct window *window = make_window(from, from + 10);

		add_sample(window, "main;serve;scan", 100, .thread = "loop", .tid = 11);
		add_sample(window, "main;next_event", 7000, .thread = "loop", .tid = 11,
			   .reason = "poll", .other = { LABEL_IDLE, LABEL_TRUE });
		add_sample(window, "main;update_<b>", 2000, .tid = 12, .reason = "lock");
		if (from == start)
			add_stalls(window);
		history_add(history, window);
		g_async_queue_pop(kept);
	}
	return EXIT_SUCCESS;
}
