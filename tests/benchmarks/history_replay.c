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

/* One thread's labels: on a CPU, in a stall, and as the cause of another's. */
struct thread {
	struct labels *running, *waiting, *holding;
};

/* A distinct recorded sample. */
struct source {
	struct stack *stack;
	const struct thread *thread;
};

struct replay {
	/* By the numbers of the recorded profile. */
	GPtrArray *frames;
	GArray *threads; /* struct thread */
	GArray *sources; /* struct source */

	GArray *draws; /* an index into `sources` for each recorded sample */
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

static void thread_clear(gpointer data)
{
	struct thread *thread = data;

	labels_unref(thread->running);
	labels_unref(thread->waiting);
	labels_unref(thread->holding);
}

static void source_clear(gpointer source)
{
	stack_unref(((struct source *)source)->stack);
}

static struct labels *with_label(const struct labels *labels, const char *key, const char *value)
{
	struct label items[LABELS_MAX + 1] = { { key, value } };

	memcpy(items + 1, labels->items, labels->count * sizeof(*items));
	return labels_new(items, labels->count + 1);
}

static void load_names(struct replay *replay, const struct profile *profile)
{
	g_ptr_array_set_size(replay->frames, 1);
	for (guint number = 1; number < profile->frames->len; number++) {
		const struct frame *from = profile->frames->pdata[number];

		g_ptr_array_add(replay->frames,
				frame_new(from->kind, from->mapping, from->build_id, from->offset,
					  from->lines, from->n_lines));
	}
	g_array_set_size(replay->threads, profile->labels->len);
	for (guint number = 1; number < profile->labels->len; number++) {
		struct thread *thread = &g_array_index(replay->threads, struct thread, number);

		thread->running = labels_ref(profile->labels->pdata[number]);
		thread->waiting = with_label(thread->running, LABEL_REASON, "runqueue");
		thread->holding = with_label(thread->running, LABEL_RELATION, RELATION_HELD_CPU);
	}
}

/* `key` is pair(labels, node). */
static struct source source_of(const struct replay *replay, const struct profile *profile,
			       uint64_t key)
{
	g_autoptr(GPtrArray) frames = g_ptr_array_new();

	for (uint32_t node = pair_second(key); node; node = profile_caller(profile, node))
		g_ptr_array_add(
			frames,
			frame_ref(replay->frames->pdata[profile_frame_number(profile, node)]));
	return (struct source){ stack_new((void *)frames->pdata, frames->len),
				&g_array_index(replay->threads, struct thread, pair_first(key)) };
}

static void load(struct replay *replay, const char *path)
{
	AUTO(history_free)
	struct history *history =
		open_history(&(struct history_options){ path, .read_only = true });
	struct selection selection = { .type = cpu_type };
	AUTO(profile_free)
	struct profile *profile =
		profile_new(&(struct profile_options){ &selection, .max_samples = UINT32_MAX });
	size_t depth = 0;

	history_read(history, &(struct history_read){ .span = SPAN_ALL, .profile = profile });
	load_names(replay, profile);
	for (uint32_t index = 0; index < profile->samples.count; index++) {
		struct profile_sample sample = profile_sample(profile, index + 1);
		struct source source = source_of(replay, profile, profile->samples.keys[index + 1]);

		g_array_append_val(replay->sources, source);
		for (uint64_t i = 0; i < sample.count; i++)
			g_array_append_val(replay->draws, index);
		depth += sample.count * source.stack->n_frames;
	}
	printf("recorded: %u samples, %u distinct, %u frames, %zu deep on average\n",
	       replay->draws->len, replay->sources->len, profile->frames->len,
	       depth / MAX(replay->draws->len, 1));
}

static uint32_t draw_index(const struct replay *replay)
{
	return g_array_index(replay->draws, uint32_t,
			     g_rand_int_range(replay->rand, 0, replay->draws->len));
}

static const struct source *draw(const struct replay *replay)
{
	return &g_array_index(replay->sources, struct source, draw_index(replay));
}

static void add_cpu(const struct replay *replay, struct window *window, int cpu)
{
	g_autofree uint16_t *counts = g_new0(uint16_t, replay->sources->len);
	uint32_t drawn[SAMPLES_PER_CPU];

	for (int i = 0; i < SAMPLES_PER_CPU; i++) {
		drawn[i] = draw_index(replay);
		counts[drawn[i]]++;
	}
	for (int i = 0; i < SAMPLES_PER_CPU; i++) {
		const struct source *source =
			&g_array_index(replay->sources, struct source, drawn[i]);
		uint64_t count = counts[drawn[i]];

		if (!count)
			continue;

		struct sample sample = { cpu_type.name,
					 labels_ref(source->thread->running),
					 stack_ref(source->stack),
					 count,
					 .value = count * PERIOD_NS,
					 .cpu = cpu };

		g_array_append_val(window->samples, sample);
		counts[drawn[i]] = 0;
	}
}

static struct window *replay_window(const struct replay *replay, int64_t number)
{
	struct window *window = make_window(number * WINDOW_SECONDS, (number + 1) * WINDOW_SECONDS);

	for (int cpu = 0; cpu < CPUS; cpu++)
		add_cpu(replay, window, cpu);
	for (int i = 0; i < STALLS; i++) {
		const struct source *source = draw(replay), *holder = draw(replay);
		struct event stall = {
			.type = offcpu_type.name,
			.end_ns =
				window->start_ns + g_rand_double(replay->rand) * 9 * NS_PER_SECOND,
			.duration_ns = g_rand_int_range(replay->rand, NS_PER_MS, 100 * NS_PER_MS),
			.tid = labels_get_number(source->thread->waiting, LABEL_PID),
			.labels = labels_ref(source->thread->waiting),
			.stack = stack_ref(source->stack),
		};

		event_add_cause(&stall, labels_ref(holder->thread->holding));
		g_array_append_val(window->events, stall);
	}
	return window;
}

static double cpu_ms(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)(time.tv_sec * NS_PER_SECOND + time.tv_nsec) / NS_PER_MS;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		return EXIT_FAILURE;

	int64_t first = g_ascii_strtoll(argv[3], NULL, 10),
		count = g_ascii_strtoll(argv[4], NULL, 10);
	g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
	g_autoptr(GArray) threads = g_array_new(false, true, sizeof(struct thread));
	g_autoptr(GArray) sources = g_array_new(false, false, sizeof(struct source));
	g_autoptr(GArray) draws = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GRand) rand = g_rand_new_with_seed(first);
	g_autoptr(GAsyncQueue) kept = g_async_queue_new();
	struct replay replay = { frames, threads, sources, draws, rand };
	AUTO(history_free)
	struct history *history = open_history(&(struct history_options){
		.path = argv[2],
		.retention_ns = 30 * DAY * NS_PER_SECOND,
		.retention_bytes = 1 << 30,
		.on_kept = push_kept,
		.context = kept,
	});

	g_array_set_clear_func(threads, thread_clear);
	g_array_set_clear_func(sources, source_clear);
	load(&replay, argv[1]);
	for (int64_t number = first; number < first + count; number++) {
		AUTO(window_unref) struct window *window = replay_window(&replay, number);

		/* It was made while the last one was being written. */
		if (number > first)
			g_async_queue_pop(kept);
		history_add(history, window);
	}
	g_async_queue_pop(kept);
	printf("writing: %.2f ms of CPU a window\n",
	       (cpu_ms(CLOCK_PROCESS_CPUTIME_ID) - cpu_ms(CLOCK_THREAD_CPUTIME_ID)) / count);
	return EXIT_SUCCESS;
}
