/*
 * Samples the goroutines of one process from outside. The files of this folder share this state.
 *
 * Reading a page of another process takes about 2 µs, so a look can afford a few dozen, while
 * 10,000 goroutines fill over a thousand. A look therefore reads only:
 *
 * - the blocks of goroutines that changed most recently, since a program reuses the same few;
 * - those with a wait that we are tracking;
 * - those that the scheduler's own structures lead to (go_leads.c);
 * - and a few of the rest, in turn.
 *
 * Nothing is stopped, so whatever we read can be torn. It can also be hostile.
 */
#pragma once

#include "exporter/runtimes/coroutines.h"
#include "exporter/runtimes/go/goroutine_layout.h"

#define GO_PAGE_BYTES 4096
#define BLOCK_GOROUTINES 11 /* none has been smaller than 376 bytes */
#define SEMAPHORE_ROOTS 251
#define MAX_STACK_BYTES 65536
#define MAX_FOLLOWED 8

enum goroutine_state {
	GOROUTINE_UNREAD,
	GOROUTINE_DEAD, /* its struct waits to be used again */
	GOROUTINE_RUNNING,
	GOROUTINE_PARKED,
	GOROUTINE_ASSISTING,
};

/* Tells one wait of a goroutine from its others. */
struct goroutine_mark {
	uint64_t goid;
	uint32_t depth; /* of its stack in bytes, if it waits */
	uint8_t state;
	uint8_t n_stops; /* how often it has stopped running, modulo 256 */
};

/* One reading of a runtime.g. */
struct goroutine_view {
	struct goroutine_mark mark;
	uint64_t address, stack_bottom, stack_top, sp, pc, bp, next_free, parent_goid;
	uint32_t kind;
	uint8_t wait_reason;
};

/* What a waiting goroutine's stack shows. */
struct sighting {
	struct wait_site *site; /* NULL if there is none */
	bool is_own;		/* or else it has only the site and the lock of a like goroutine */
	bool is_at_mutex;
	uint32_t hash, call_hash; /* of all of its bytes, and of those of the outermost frames */
	uint64_t semaphore, socket;
	int64_t stamp_ns; /* when it began to wait for a mutex, by its own clock; or 0 */
};

struct tracked_wait;

struct goroutine {
	uint64_t address;
	struct goroutine_mark mark;
	uint64_t next_free;
	struct wait_site *site;	   /* where it waits, if we know */
	struct tracked_wait *wait; /* NULL if its time does not count */
	int64_t since_ns;	   /* when we first saw `mark` */
	uint32_t call_hash;
	uint8_t pace; /* has a bit for each recent reading after which it had stopped very often */
};

/* The goroutines that begin in one page, which cost no more to read than one of them. */
struct block {
	GList in_recent, in_watched; /* their `data` is NULL while it is not in that queue */
	int64_t read_ns;	     /* 0 until it has been read */
	int64_t changed_ns;
	int64_t due_ns; /* for a watched one */
	unsigned int n_goroutines;
	struct goroutine goroutines[BLOCK_GOROUTINES];
};

struct go_leads;

struct go_process {
	struct goroutine_layout layout;
	uint64_t bias; /* added to a linked address */
	struct wait_log *log;
	int memory_fd;

	guint next_in_turn;
	GPtrArray *blocks;
	GHashTable *blocks_by_page;
	GHashTable *by_goid; /* the goroutines that were alive, if the runtime notes parents */
	GQueue recent;	     /* all blocks, the last to change first */
	GQueue watched;	     /* those with a tracked wait */
	uint64_t n_listed;   /* of runtime.allgs */
	bool has_listed_all; /* a goroutine that is listed from now on is new */

	bool owes_pauses; /* it has run since we read them */
	uint32_t n_collections;
	int64_t pauses_read_ns;

	GHashTable *like_sightings; /* the last for each kind of goroutine, depth and reason */
	struct goroutine *followed[MAX_FOLLOWED];
	struct go_leads *leads;
	uint64_t n_looks; /* the regular ones before which it had run */
	int64_t last_look_ns;
	uint32_t n_tracked_at[SEMAPHORE_ROOTS];

	/* How many more stacks this look may read: of any wait, and at the sites that we know. */
	unsigned int n_stacks, n_idle_stacks, n_busy_stacks;
	unsigned int n_label_sets; /* likewise, beside those of the waits that we follow */
	struct look *look;
};

/* Counts the pages against the look. */
bool go_read(struct go_process *process, uint64_t address, void *ret, size_t size_bytes);

static inline uint64_t go_word(const uint8_t *bytes, size_t offset)
{
	uint64_t word;

	memcpy(&word, bytes + offset, sizeof(word));
	return word;
}

/* The offset in the file of a linked address. */
static inline uint32_t go_code_offset(const struct go_process *process, uint64_t address)
{
	return address - process->layout.text.start + process->layout.text_offset;
}

/* A site that has only that code, or NULL. */
struct wait_site *go_site_of_code(struct go_process *process, uint64_t address);

static inline bool goroutine_mark_equal(struct goroutine_mark a, struct goroutine_mark b)
{
	return a.goid == b.goid && a.depth == b.depth && a.state == b.state &&
	       a.n_stops == b.n_stops;
}

static inline bool goroutine_mark_waits(struct goroutine_mark mark)
{
	return mark.state >= GOROUTINE_PARKED;
}

extern const struct coroutine_runtime goroutines;
