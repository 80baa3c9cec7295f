#include "exporter/runtimes/go/go_holders.h"

#include "exporter/runtimes/go/goroutine_stack.h"
#include "exporter/runtimes/go/goroutine_waits.h"

#define MAX_BLOCKS 16
#define MAX_SEARCHED 24
#define MAX_SEARCHED_BYTES 8192
#define MAX_HOLD_NS (10 * NS_PER_SECOND)

#define FUNCTION_ALIGNMENT_BYTES 32

/* How far a semaphore is from the start of a sync.Mutex, and at most from that of a RWMutex. */
#define MUTEX_SEMAPHORE 4
#define RWMUTEX_WRITER_SEMAPHORE 8
#define RWMUTEX_READER_SEMAPHORE 12

static bool is_lock_of(const struct sighting *waiter, uint64_t address)
{
	uint64_t distance = waiter->semaphore - address;

	if (waiter->is_at_mutex)
		return distance == MUTEX_SEMAPHORE;
	return distance == RWMUTEX_WRITER_SEMAPHORE || distance == RWMUTEX_READER_SEMAPHORE;
}

static bool waits_for_same_lock(const struct sighting *waiter, uint64_t semaphore)
{
	return semaphore - waiter->semaphore + RWMUTEX_WRITER_SEMAPHORE <=
	       2 * (uint64_t)RWMUTEX_WRITER_SEMAPHORE;
}

/* Counts beyond the array, so that the caller can tell that there were too many. */
static void add_holder(struct go_process *process, const struct goroutine *goroutine,
		       const struct goroutine_view *view, struct suspect suspect,
		       struct go_holders *holders)
{
	int64_t now_ns = process->look->now_ns;
	bool is_known = goroutine_mark_equal(goroutine->mark, view->mark);

	if (holders->count++ < MAX_SUSPECTS)
		holders->all[holders->count - 1] =
			(struct go_holder){ suspect, view->address, view->mark,
					    is_known ? goroutine->since_ns : now_ns, now_ns };
}

/* We cannot tell where a running goroutine's stack ends, so its frames are not known either. */
static void search_stack(struct go_process *process, const struct goroutine *goroutine,
			 const struct sighting *waiter, struct go_holders *holders)
{
	uint64_t words[MAX_SEARCHED_BYTES / sizeof(uint64_t)];
	struct goroutine_view view;

	if (!goroutine_view_read(process, goroutine->address, &view) ||
	    view.mark.state == GOROUTINE_DEAD)
		return;

	bool is_parked = view.mark.state == GOROUTINE_PARKED;
	size_t size_bytes =
		MIN(view.stack_top - (is_parked ? view.sp : view.stack_bottom), sizeof(words));

	if (!go_read(process, view.stack_top - size_bytes, words, size_bytes))
		return;
	for (size_t i = 1; i < size_bytes / sizeof(uint64_t); i++) {
		uint64_t code = words[i - 1] - process->bias;
		struct sighting own = {};

		if (!is_lock_of(waiter, words[i]) || !go_range_has(process->layout.text, code) ||
		    code % FUNCTION_ALIGNMENT_BYTES)
			continue;
		if (is_parked) {
			own = goroutine_stack_read(process, &view);
			if (!own.site || waits_for_same_lock(waiter, own.semaphore))
				return;
		}

		struct suspect suspect = { go_site_of_code(process, code), own.site };

		if (suspect.closure)
			add_holder(process, goroutine, &view, suspect, holders);
	}
}

static bool may_hold(const struct go_process *process, const struct goroutine *goroutine,
		     const struct sighting *waiter)
{
	if (!goroutine_mark_waits(goroutine->mark))
		return goroutine->mark.state == GOROUTINE_RUNNING;
	return goroutine->since_ns > process->look->now_ns - MAX_HOLD_NS &&
	       goroutine->site != waiter->site &&
	       !waits_for_same_lock(waiter, goroutine_waits_semaphore(goroutine));
}

void go_holders_find(struct go_process *process, const struct sighting *waiter,
		     struct go_holders *ret)
{
	unsigned int n_blocks = 0, n_searched = 0;

	for (GList *link = process->recent.head; link && n_blocks++ < MAX_BLOCKS;
	     link = link->next) {
		const struct block *block = link->data;

		for (unsigned int i = 0; i < block->n_goroutines; i++)
			if (may_hold(process, &block->goroutines[i], waiter) &&
			    n_searched++ < MAX_SEARCHED)
				search_stack(process, &block->goroutines[i], waiter, ret);
	}
	if (ret->count > MAX_SUSPECTS)
		ret->count = 0;
}

static bool still_waits(struct go_process *process, const struct go_holder *holder)
{
	struct goroutine_view view;

	return holder->suspect.site && goroutine_view_read(process, holder->address, &view) &&
	       goroutine_mark_equal(view.mark, holder->mark);
}

void go_holders_check(struct go_process *process, struct go_holders *holders)
{
	for (unsigned int i = 0; i < holders->count; i++)
		if (still_waits(process, &holders->all[i]))
			holders->all[i].last_ns = process->look->now_ns;
}

void go_holders_conclude(struct go_process *process, const struct go_holders *holders,
			 struct timed_wait *wait)
{
	for (const struct go_holder *holder = holders->all; holder < holders->all + holders->count;
	     holder++) {
		/* It began to wait at some time in the interval before we first saw it. */
		int64_t from_ns = MAX(holder->first_ns - LOOK_INTERVAL_NS, wait->start_ns);
		bool covers_most = 2 * (holder->last_ns - from_ns) > wait->end_ns - wait->start_ns;

		if (!holder->suspect.site || (covers_most && !still_waits(process, holder)))
			wait->suspects[wait->n_suspects++] = holder->suspect;
	}
}
