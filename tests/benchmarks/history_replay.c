/*
 * history_replay RECORDING STORE FIRST COUNT
 *
 * Adds COUNT windows of 10 s to STORE, from window number FIRST on, as 8 busy cores sampled at
 * 100 Hz would. Each sample is drawn from the CPU samples in the store RECORDING. Every window also
 * gets as many stalls as the recorder ever hands on.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/store/windows.h"

#define CPUS 8
#define WINDOW_SECONDS 10
#define SAMPLES_PER_CPU (WINDOW_SECONDS * NS_PER_SECOND / PERIOD_NS)
#define STALLS 32

struct source {
	struct stack *stack;
	struct labels *labels[CPUS], *waiting;
};

struct replay {
	GArray *sources; /* struct source */
	GArray *draws;	 /* an index into `sources` for each recorded sample */
	GRand *rand;
};

static struct history *open_history(const struct history_options *options)
{
	struct history *history;
	struct error err;

	if (history_new(options, &history, &err) < 0)
		g_error("%s", err.message);
	return history;
}

static void source_clear(gpointer data)
{
	struct source *source = data;

	stack_unref(source->stack);
	labels_unref(source->waiting);
	for (int cpu = 0; cpu < CPUS; cpu++)
		labels_unref(source->labels[cpu]);
}

static struct source source_of(const struct profile *profile, const struct profile_sample *sample)
{
	g_autoptr(GPtrArray) frames = g_ptr_array_new();
	struct labels model = *sample->labels;
	struct source source;

	for (uint32_t node = sample->node; node; node = profile_caller(profile, node))
		g_ptr_array_add(frames, (void *)profile_frame(profile, node));
	source.stack = stack_new((void *)frames->pdata, frames->len);
	model.type = TYPE_CPU;
	for (model.cpu = 0; model.cpu < CPUS; model.cpu++)
		source.labels[model.cpu] = labels_new(&model);
	model.type = TYPE_OFFCPU;
	model.reason = "runqueue";
	source.waiting = labels_new(&model);
	return source;
}

static void load(struct replay *replay, const char *path)
{
	AUTO(history_free)
	struct history *history =
		open_history(&(struct history_options){ path, .read_only = true });
	struct selection selection = { .type = TYPE_CPU };
	AUTO(profile_free)
	struct profile *profile =
		profile_new(&(struct profile_options){ &selection, .max_samples = UINT32_MAX });
	size_t depth = 0;

	history_read(history, &(struct history_read){ .span = SPAN_ALL, .profile = profile });
	for (uint32_t index = 0; index < profile->samples.count; index++) {
		struct profile_sample sample = profile_sample(profile, index + 1);
		struct source source = source_of(profile, &sample);

		g_array_append_val(replay->sources, source);
		for (uint64_t i = 0; i < sample.count; i++)
			g_array_append_val(replay->draws, index);
		depth += sample.count * source.stack->n_frames;
	}
	printf("recorded: %u samples, %u distinct, %u frames, %zu deep on average\n",
	       replay->draws->len, replay->sources->len, profile->frames->len,
	       depth / MAX(replay->draws->len, 1));
}

static const struct source *draw(const struct replay *replay)
{
	int sample = g_rand_int_range(replay->rand, 0, replay->draws->len);

	return &g_array_index(replay->sources, struct source,
			      g_array_index(replay->draws, uint32_t, sample));
}

static void add_cpu(const struct replay *replay, struct window *window, int cpu)
{
	g_autoptr(GHashTable) indexes = g_hash_table_new(NULL, NULL);

	for (int i = 0; i < SAMPLES_PER_CPU; i++) {
		const struct source *source = draw(replay);
		guint after = GPOINTER_TO_UINT(g_hash_table_lookup(indexes, source));

		if (!after) {
			struct sample sample = { .labels = labels_ref(source->labels[cpu]),
						 .stack = stack_ref(source->stack) };

			after = g_array_append_val(window->samples, sample)->len;
			g_hash_table_insert(indexes, (void *)source, GUINT_TO_POINTER(after));
		}
		g_array_index(window->samples, struct sample, after - 1).count++;
		g_array_index(window->samples, struct sample, after - 1).value += PERIOD_NS;
	}
}

static struct window *replay_window(const struct replay *replay, int64_t number)
{
	struct window *window = make_window(number * WINDOW_SECONDS, (number + 1) * WINDOW_SECONDS);

	for (int cpu = 0; cpu < CPUS; cpu++)
		add_cpu(replay, window, cpu);
	for (int i = 0; i < STALLS; i++) {
		const struct source *source = draw(replay), *holder = draw(replay);
		struct stall stall = {
			.end_ns =
				window->start_ns + g_rand_double(replay->rand) * 9 * NS_PER_SECOND,
			.duration_ns = g_rand_int_range(replay->rand, NS_PER_MS, 100 * NS_PER_MS),
			.tid = source->waiting->pid,
			.labels = labels_ref(source->waiting),
			.stack = stack_ref(source->stack),
			.holder = labels_ref(holder->labels[0]),
		};

		g_array_append_val(window->stalls, stall);
	}
	return window;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return EXIT_FAILURE;

	int64_t first = g_ascii_strtoll(argv[3], NULL, 10),
		count = g_ascii_strtoll(argv[4], NULL, 10);
	g_autoptr(GArray) sources = g_array_new(false, false, sizeof(struct source));
	g_autoptr(GArray) draws = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GRand) rand = g_rand_new_with_seed(first);
	g_autoptr(GAsyncQueue) kept = g_async_queue_new();
	struct replay replay = { sources, draws, rand };
	AUTO(history_free)
	struct history *history = open_history(&(struct history_options){
		.path = argv[2],
		.retention_ns = 30 * DAY * NS_PER_SECOND,
		.retention_bytes = 1 << 30,
		.on_kept = push_kept,
		.context = kept,
	});

	g_array_set_clear_func(sources, source_clear);
	load(&replay, argv[1]);
	for (int64_t number = first; number < first + count; number++) {
		AUTO(window_unref) struct window *window = replay_window(&replay, number);

		history_add(history, window);
		g_async_queue_pop(kept);
	}
	printf("writing: %.2f ms a window\n",
	       (double)history_get_stats(history).write_ns / NS_PER_MS / count);
	return EXIT_SUCCESS;
}
