/*
 * Tells ThreadSanitizer of the order that GLib gives to threads. GLib's locks are futexes and its
 * reference counts are atomics, all in code that was not instrumented. The linker sends each call
 * of a function that is wrapped here through its wrapper: see threads.mk.
 *
 * This file is not instrumented either, so its own lock orders nothing in the sanitizer's eyes.
 */
#include <glib.h>
#include <sanitizer/tsan_interface.h>

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAP(type, name, ...)            \
	type __real_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)

/* In the sanitizer's library, but not in its header. */
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);

/* As locks rather than as mere order, so that two taken in opposite orders are reported too. */
static void locked(GMutex *mutex)
{
	__tsan_mutex_pre_lock(mutex, 0);
	__tsan_mutex_post_lock(mutex, 0, 0);
}

static void unlocking(GMutex *mutex)
{
	__tsan_mutex_pre_unlock(mutex, 0);
	__tsan_mutex_post_unlock(mutex, 0);
}

WRAP(void, g_mutex_lock, GMutex *mutex)
{
	__real_g_mutex_lock(mutex);
	locked(mutex);
}

WRAP(void, g_mutex_unlock, GMutex *mutex)
{
	unlocking(mutex);
	__real_g_mutex_unlock(mutex);
}

WRAP(void, g_cond_wait, GCond *cond, GMutex *mutex)
{
	unlocking(mutex);
	__real_g_cond_wait(cond, mutex);
	locked(mutex);
}

WRAP(gboolean, g_cond_wait_until, GCond *cond, GMutex *mutex, gint64 end_us)
{
	unlocking(mutex);

	gboolean signalled = __real_g_cond_wait_until(cond, mutex, end_us);

	locked(mutex);
	return signalled;
}

/* Hides the allocations that a call makes for GLib's own use, under a lock of GLib's own. */
#define UNSEEN(statement)                                      \
	do {                                                   \
		AnnotateIgnoreWritesBegin(__FILE__, __LINE__); \
		statement;                                     \
		AnnotateIgnoreWritesEnd(__FILE__, __LINE__);   \
	} while (0)

#define WRAP_PUSH(name)                                  \
	WRAP(void, name, GAsyncQueue *queue, void *item) \
	{                                                \
		__tsan_release(queue);                   \
		UNSEEN(__real_##name(queue, item));      \
	}

#define WRAP_POP(name)                               \
	WRAP(void *, name, GAsyncQueue *queue)       \
	{                                            \
		void *item;                          \
                                                     \
		UNSEEN(item = __real_##name(queue)); \
		if (item)                            \
			__tsan_acquire(queue);       \
		return item;                         \
	}

WRAP_PUSH(g_async_queue_push)
WRAP_PUSH(g_async_queue_push_front)
WRAP_POP(g_async_queue_pop)
WRAP_POP(g_async_queue_try_pop)

/*
 * Whoever drops the last reference must come after all who dropped theirs. That can only be said
 * before the call, so the calls for one object take turns.
 */
static GMutex turns_lock;
static GCond turn_ended;
static GList *turns; /* their links are on the callers' stacks */

static void begin_turn(GList *turn)
{
	__real_g_mutex_lock(&turns_lock);
	while (g_list_find(turns, turn->data))
		__real_g_cond_wait(&turn_ended, &turns_lock);
	turns = g_list_concat(turn, turns);
	__real_g_mutex_unlock(&turns_lock);
	if (turn->data) {
		__tsan_acquire(turn->data);
		__tsan_release(turn->data);
	}
}

static void end_turn(GList *turn)
{
	__real_g_mutex_lock(&turns_lock);
	turns = g_list_remove_link(turns, turn);
	g_cond_broadcast(&turn_ended);
	__real_g_mutex_unlock(&turns_lock);
}

WRAP(void, g_atomic_rc_box_release_full, void *box, GDestroyNotify clear)
{
	GList turn = { .data = box };

	begin_turn(&turn);
	__real_g_atomic_rc_box_release_full(box, clear);
	end_turn(&turn);
}

#define WRAP_UNREF(name, type)                   \
	WRAP(void, name, type *object)           \
	{                                        \
		GList turn = { .data = object }; \
                                                 \
		begin_turn(&turn);               \
		__real_##name(object);           \
		end_turn(&turn);                 \
	}

WRAP_UNREF(g_atomic_rc_box_release, void)
WRAP_UNREF(g_array_unref, GArray)
WRAP_UNREF(g_bytes_unref, GBytes)
WRAP_UNREF(g_hash_table_unref, GHashTable)
WRAP_UNREF(g_ptr_array_unref, GPtrArray)
/* NOLINTEND(bugprone-macro-parentheses) */
