/*
 * write_history PATH [causes|change|shop]: stores a minute of a made-up service, ending a minute
 * ago, for the page. With `causes`, it has other stalls, which have causes, and type=blame. With
 * `change`, five minutes come before that one, in which `reprice` is new. With
 * `shop`, it is the history of shop.h.
 */
#include <stdio.h>
#include <stdlib.h>

#include "exporter/model/reason.h"
#include "tests/store/causes.h"
#include "tests/ui/shop.h"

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

static void add_stalls_with_causes(struct window *window)
{
	add_chain(window);

	struct event *stall =
		add_wait(window, SHOP, .thread = "search", .tid = 13, .ms = 450, .reason = "park",
			 .function = "take_connection", .stack = "main;take_connection");
	struct event *cause =
		add_cause(stall, .relation = RELATION_WOKE, SHOP, .thread = "<i>pool</i>",
			  .tid = 14, .ms = 450, .reason = "io", .function = "ask_<u>index");

	add_deed(cause, "main;ask_<u>index;recv", "io", 1, 450);
	add_cause(stall, .relation = RELATION_REPLIED, .peer = "10.0.3.7:9200", .ms = 310,
		  .ms_before_end = 20);
	stall = add_wait(window, SHOP, .thread = "render", .tid = 15, .ms = 120,
			 .reason = "runqueue", .stack = "main;render");
	add_cause(stall, .relation = RELATION_HELD_CPU, .cgroup = "/batch", .comm = "gzip",
		  .pid = 900, .ms = 120);
	add_wait(window, SHOP, .thread = "mail", .tid = 16, .ms = 60, .reason = "io",
		 .stack = "main;send_mail", .ongoing = true);
}

static void add_causes(struct window *window, int64_t second)
{
	struct window_type blame = { .name = "blame" };

	g_array_append_val(window->types, blame);
	add_sample(window, "main;flush_prices", 300, .type = blame.name, .cgroup = "/shop/api",
		   .reason = "lock", .other = { LABEL_CAUSE_COMM, "shop" });
	if (second == 20)
		add_stalls_with_causes(window);
	if (second >= 30)
		add_deadlock(window, (second - 25) * 1000);
}

/* `second` is from the start of the last minute. Returns false for a window in a gap. */
static bool fill(struct window *window, const char *variant, int64_t second)
{
	if (g_str_equal(variant, "shop"))
		return fill_shop(window, second);
	if (second < 0 && !g_str_equal(variant, "change"))
		return false;
	add_sample(window, "main;serve;scan", 100, .thread = "loop", .tid = 11);
	add_sample(window, "main;next_event", 7000, .thread = "loop", .tid = 11, .reason = "poll",
		   .other = { LABEL_IDLE, LABEL_TRUE });
	add_sample(window, "main;update_<b>", 2000, .tid = 12, .reason = "lock");
	if (g_str_equal(variant, "change") && second >= 0)
		add_sample(window, "main;serve;reprice", 400, .thread = "loop", .tid = 11);
	else if (g_str_equal(variant, "causes"))
		add_causes(window, second);
	else if (second == 0)
		add_stalls(window);
	return true;
}

int main(int argc, char **argv)
{
	if (argc < 2)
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
	for (int64_t from = start - 300; from < start + 60; from += 10) {
		AUTO(window_unref) struct window *window = make_window(from, from + 10);

		if (!fill(window, argv[2] ?: "", from - start))
			continue;
		history_add(history, window);
		g_async_queue_pop(kept);
	}
	return EXIT_SUCCESS;
}
