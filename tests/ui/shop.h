/*
 * A made-up history for the page's views of a profile and for its marks: a minute, a gap of a
 * minute, and four minutes more. In the last of those a new build runs, in which `compare` is slow.
 */
#pragma once

#include "tests/store/causes.h"

#define SHOP_JOBS 60
#define SHOP_CORES 4

/* A name is FUNCTION, FUNCTION:LINE, or FUNCTION@FILE for one of libc, zlib or the kernel. */
static inline struct frame *make_shop_frame(const char *name, const char *build_id)
{
	g_auto(GStrv) parts = g_strsplit(name, "@", 2);
	char *colon = strrchr(parts[0], ':');
	struct frame_line line = { parts[0], "", 0, 0 };

	if (g_strcmp0(parts[1], "kernel") == 0)
		return frame_new(FRAME_KIND_KERNEL, "[kernel.kallsyms]", "", 0, &line, 1);
	if (parts[1])
		return frame_new(FRAME_KIND_NATIVE, parts[1], "", 0, &line, 1);
	line.file = "/src/shop.c";
	line.line = 1;
	if (colon && g_ascii_isdigit(colon[1])) {
		line.line = g_ascii_strtoull(colon + 1, NULL, 10);
		*colon = '\0';
	}
	return frame_new(FRAME_KIND_NATIVE, "/bin/shop", build_id, line.line, &line, 1);
}

static inline void add_shop_sample(struct window *window, const char *build_id, const char *folded,
				   uint64_t count)
{
	g_auto(GStrv) names = g_strsplit(folded, ";", -1);
	g_autoptr(GPtrArray) frames = g_ptr_array_new();

	for (guint i = g_strv_length(names); i > 0; i--)
		g_ptr_array_add(frames, make_shop_frame(names[i - 1], build_id));
	add_stack(window, stack_new((void *)frames->pdata, frames->len), count,
		  (struct whose){ SHOP });
}

/* A window has 1,000 samples of these, and 200 more in the new build. */
static inline void add_shop_work(struct window *window, int64_t second)
{
	const char *build = second < 0 ? "b1b1b1b1" : "b2b2b2b2";
	const struct {
		const char *folded;
		uint64_t count;
	} stacks[] = {
		{ "main;serve;parse;parse;parse;token", 200 },
		{ "main;serve;eval;apply;eval;apply;number", 100 },
		{ "main;serve;scan:40", 150 },
		{ "main;serve;scan:44", 50 },
		{ "main;report;scan:52;compare", second < 0 ? 100 : 300 },
		{ "main;serve;futex_wait@/lib/libc.so.6", 40 },
		{ "main;serve;futex_wait@/lib/libc.so.6;do_futex@kernel;futex_wait@kernel", 80 },
		{ "main;report;init", 30 },
		{ "main;report;init@/lib/libz.so.1", 10 },
		{ "main;report;prices::Table<prices::Row, prices::ByRegion>::rebuild_index(bool)",
		  80 },
		{ second < -180 ? "main;serve;old_path" : "main;serve;new_path", 100 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(stacks); i++)
		add_shop_sample(window, build, stacks[i].folded, stacks[i].count);
	for (int i = 0; i < SHOP_JOBS; i++) {
		g_autofree char *folded = g_strdup_printf("main;jobs;job_%02d", i);

		add_shop_sample(window, build, folded, 1);
	}
	if (second == -100)
		add_shop_sample(window, build, "main;jobs;rotate;deep;deeper;deepest;seldom", 1);
}

/* Core 2 is 90% busy, and each of the others 20%. */
static inline void add_shop_cores(struct window *window)
{
	struct window_type host = { .name = host_type.name };

	g_array_append_val(window->types, host);
	for (int i = 0; i < SHOP_CORES; i++) {
		g_autofree char *core = g_strdup_printf("%d", i);
		struct sample sample = {
			.type = host.name,
			.labels = LABELS_NEW({ LABEL_REASON, "used" }, { LABEL_CORE, core }),
			.stack = stack_new_marker("used"),
			.count = 1,
			.value = (i == 2 ? 9 : 2) * NS_PER_SECOND,
		};

		g_array_append_val(window->samples, sample);
	}
}

static inline void add_shop_waits(struct window *window, int64_t second)
{
	add_sample(window, "main;checkout;price_of", 500, SHOP, .reason = "lock");
	if (second == -150)
		add_sample(window, "main;serve", 3000, SHOP, .reason = "throttled");
	if (second == -60)
		add_wait(window, SHOP, .thread = "heap", .tid = 17, .ms = 250, .reason = "gc",
			 .function = "grow", .stack = "main;grow");
	if (second == 10)
		add_chain(window);
	if (second == 30)
		add_wait(window, SHOP, .thread = "cart", .tid = 18, .ms = 90, .reason = "lock",
			 .function = "add_item", .stack = "main;add_item");
	if (second == 50)
		add_stall(window, "main;render", 120 * MS, "runqueue");
}

/* `second` is from the start of the last minute. Returns false for a window in the gap. */
static inline bool fill_shop(struct window *window, int64_t second)
{
	if (second >= -240 && second < -180)
		return false;
	add_shop_work(window, second);
	add_shop_cores(window);
	add_shop_waits(window, second);
	return true;
}
