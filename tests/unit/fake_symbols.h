/* A real symbolizer around a symbol source that the test controls. */
#pragma once

#include <fcntl.h>

#include "exporter/stacks/symbolizer.h"
#include "tests/unit/queue_support.h"
#include "tests/unit/unit.h"

/* Traces of this type are taken inside the scheduler. */
#define FAKE_OFFCPU 1

struct fake_symbols {
	struct symbolizer *symbolizer;
	struct control control;
	struct jit_names *jit;
	int procfs_fd;
	struct work_queue_options queues;

	GHashTable *requested, *sent; /* sets of raw frames */
	unsigned int n_lookups;
	uint64_t slow_frame;	 /* its symbol does not arrive while it is set */
	uint32_t failing_file;	 /* its requests are refused */
	uint32_t forgotten_file; /* it has no path either */
};

static inline bool fake_request(void *context, uint64_t raw)
{
	struct fake_symbols *fake = context;

	if (raw >> 32 == fake->failing_file || raw >> 32 == fake->forgotten_file)
		return false;
	if (!g_hash_table_contains(fake->sent, GSIZE_TO_POINTER(raw)))
		fake->n_lookups += g_hash_table_add(fake->requested, GSIZE_TO_POINTER(raw));
	return true;
}

static inline gboolean fake_send_one(gpointer raw, gpointer value G_GNUC_UNUSED, gpointer sent)
{
	return g_hash_table_add(sent, raw);
}

static inline void fake_send(void *context, bool are_awaited G_GNUC_UNUSED)
{
	struct fake_symbols *fake = context;

	g_hash_table_foreach_remove(fake->requested, fake_send_one, fake->sent);
}

/* The function at offset 0x20 of file 1 is called f1_20. */
static inline void fake_receive(void *context, int64_t now_ns G_GNUC_UNUSED, symbol_callback *found,
				void *found_context)
{
	struct fake_symbols *fake = context;
	GHashTableIter iterator;
	gpointer key;

	g_hash_table_iter_init(&iterator, fake->sent);
	while (g_hash_table_iter_next(&iterator, &key, NULL)) {
		uint64_t raw = GPOINTER_TO_SIZE(key);
		g_autofree char *name =
			g_strdup_printf("f%x_%x", (uint32_t)(raw >> 32), (uint32_t)raw);

		if (raw == fake->slow_frame)
			continue;
		found(found_context, raw,
		      frame_new(FRAME_KIND_NATIVE, "/bin/app", "", (uint32_t)raw,
				&(struct frame_line){ .function = name }, 1));
		g_hash_table_iter_remove(&iterator);
	}
}

static inline const char *fake_file_path(void *context, uint32_t file_id)
{
	return file_id && file_id != ((struct fake_symbols *)context)->forgotten_file ? "/bin/app" :
											NULL;
}

static inline uint64_t fake_count_forgotten(void *context)
{
	return ((struct fake_symbols *)context)->forgotten_file != 0;
}

static inline bool fake_is_in_scheduler(const void *types G_GNUC_UNUSED, unsigned int type)
{
	return type == FAKE_OFFCPU;
}

/* `kernel` may be NULL if no trace has kernel frames. */
static inline struct fake_symbols *fake_symbols_new(struct kernel_symbols *kernel)
{
	struct fake_symbols *fake = g_new0(struct fake_symbols, 1);

	fake->requested = g_hash_table_new(NULL, NULL);
	fake->sent = g_hash_table_new(NULL, NULL);
	fake->procfs_fd = open("/proc", O_PATH | O_CLOEXEC);
	fake->queues = test_queue_options();
	/* With no options, jobs get no worker. */
	fake->jit = jit_names_new(&fake->control, fake->procfs_fd, NULL, &fake->queues);
	fake->symbolizer = symbolizer_new(&(struct symbolizer_tools){
		.control = &fake->control,
		.files = { fake, fake_request, fake_send, fake_receive, fake_file_path,
			   fake_count_forgotten },
		.kernel = kernel,
		.jit = fake->jit,
		.is_in_scheduler = fake_is_in_scheduler,
	});
	return fake;
}

static inline void fake_symbols_free(struct fake_symbols *fake)
{
	assert_true(jit_names_free(fake->jit));
	symbolizer_free(fake->symbolizer);
	g_hash_table_unref(fake->requested);
	g_hash_table_unref(fake->sent);
	close(fake->procfs_fd);
	close(fake->queues.wake_fd);
	g_free(fake);
}
DEFINE_AUTO(struct fake_symbols, fake_symbols_free)

/* One round of lookups in files. Returns whether the trace then waits for nothing. */
static inline bool fake_symbols_look_up(struct fake_symbols *fake, struct trace *trace)
{
	symbolizer_prepare(fake->symbolizer, trace);
	symbolizer_send(fake->symbolizer, true, 0);
	symbolizer_receive(fake->symbolizer, 0);
	return symbolizer_prepare(fake->symbolizer, trace);
}

/* Waits until a job for JIT code has run, and takes in its results. */
static inline void fake_symbols_await_job(struct fake_symbols *fake)
{
	await_wake(&fake->queues);
	symbolizer_receive(fake->symbolizer, 0);
}

/* `expected` has the functions from the leaf on, with spaces between. */
static inline void assert_functions(struct fake_symbols *fake, struct trace *trace,
				    const char *expected)
{
	AUTO(stack_unref) struct stack *stack = symbolizer_stack(fake->symbolizer, trace);
	g_autoptr(GString) text = g_string_new(NULL);

	for (uint32_t i = 0; i < stack->n_frames; i++)
		g_string_append_printf(text, "%s%s", i ? " " : "",
				       stack->frames[i]->lines[0].function);
	assert_string_equal(text->str, expected);
}
