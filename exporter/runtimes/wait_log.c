#include "exporter/runtimes/wait_log.h"

#include "exporter/base/hash.h"

#define MAX_PROCESS_BYTES (32 << 20)
#define MAX_HOST_BYTES (96 << 20)
/* An estimate of all that the reader keeps for a site, apart from its frames. */
#define READER_SITE_BYTES 256
#define MAX_LENGTHS 65536 /* between two readings */

/* The counts of habits are halved when they reach these, so that old ones fade. */
#define MAX_ENDED 256
#define MAX_BRIEF_LIVES 1024

struct kind {
	uint32_t n_brief_lives;
	bool reads_requests;
};

struct wait_site {
	struct site_stack *stack; /* only as long as its frames need */
	struct kind *kind;
	void *data;
	gint verdict;

	unsigned int n_waiting;
	int64_t settled_ns; /* `report` has its waiters' time up to this look */
	uint64_t settled_look;
	bool has_news;
	struct site_report report;
};

struct wait_log {
	gssize *host_bytes;
	size_t size_bytes;

	GMutex lock;
	GHashTable *sites; /* by stack */
	GHashTable *kinds;
	GQueue ongoing;	   /* struct timed_wait */
	int64_t looked_ns; /* the last regular look */
	uint64_t n_looks, n_lost;
	unsigned int n_lengths;
	bool is_full;
};

static size_t stack_bytes(const struct site_stack *stack)
{
	return offsetof(struct site_stack, offsets) + stack->n_frames * sizeof(uint32_t);
}

static guint site_stack_hash(gconstpointer stack)
{
	return hash_bytes(stack, stack_bytes(stack));
}

static gboolean site_stack_equal(gconstpointer a, gconstpointer b)
{
	return stack_bytes(a) == stack_bytes(b) && memcmp(a, b, stack_bytes(a)) == 0;
}

static void report_clear(gpointer report)
{
	g_clear_pointer(&((struct site_report *)report)->lengths_ns, g_array_unref);
	g_clear_pointer(&((struct site_report *)report)->traced, g_array_unref);
	g_clear_pointer(&((struct site_report *)report)->traced_ongoing, g_array_unref);
}

struct wait_log *wait_log_new(int64_t now_ns, gssize *host_bytes)
{
	struct wait_log *log = g_new0(struct wait_log, 1);

	log->host_bytes = host_bytes;
	log->sites = g_hash_table_new_full(site_stack_hash, site_stack_equal, g_free, g_free);
	log->kinds = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	log->looked_ns = now_ns;
	g_mutex_init(&log->lock);
	return log;
}

void wait_log_free(struct wait_log *log, GDestroyNotify free_data)
{
	GHashTableIter iterator;
	struct wait_site *site;

	g_hash_table_iter_init(&iterator, log->sites);
	while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&site)) {
		report_clear(&site->report);
		if (site->data)
			free_data(site->data);
	}
	g_hash_table_unref(log->sites);
	g_hash_table_unref(log->kinds);
	g_queue_clear_full(&log->ongoing, g_free);
	g_atomic_pointer_add(log->host_bytes, -(gssize)log->size_bytes);
	g_mutex_clear(&log->lock);
	g_free(log);
}

static bool reserve(struct wait_log *log, size_t size_bytes)
{
	if (log->size_bytes + size_bytes > MAX_PROCESS_BYTES ||
	    g_atomic_pointer_add(log->host_bytes, 0) + size_bytes > MAX_HOST_BYTES) {
		log->is_full = true;
		return false;
	}
	log->size_bytes += size_bytes;
	g_atomic_pointer_add(log->host_bytes, size_bytes);
	return true;
}

bool wait_log_reserve(struct wait_log *log, size_t size_bytes)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);

	return reserve(log, size_bytes);
}

static struct kind *kind_of(struct wait_log *log, uint32_t id)
{
	struct kind *kind = g_hash_table_lookup(log->kinds, GUINT_TO_POINTER(id));

	if (!kind && reserve(log, READER_SITE_BYTES)) {
		kind = g_new0(struct kind, 1);
		g_hash_table_insert(log->kinds, GUINT_TO_POINTER(id), kind);
	}
	return kind;
}

struct wait_site *wait_log_site(struct wait_log *log, const struct site_stack *stack)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);
	struct wait_site *site = g_hash_table_lookup(log->sites, stack);

	if (site)
		return site;

	struct kind *kind = kind_of(log, stack->kind);

	/* The reader has a pointer for each of our offsets. */
	if (!kind || !reserve(log, sizeof(*site) + READER_SITE_BYTES + 3 * stack_bytes(stack))) {
		log->n_lost++;
		return NULL;
	}
	kind->reads_requests |= stack->side == SOCKET_ACCEPTED;
	site = g_new0(struct wait_site, 1);
	site->stack = g_memdup2(stack, stack_bytes(stack));
	site->kind = kind;
	site->has_news = true;
	g_hash_table_insert(log->sites, site->stack, site);
	return site;
}

enum site_verdict wait_site_verdict(const struct wait_site *site)
{
	return g_atomic_int_get(&site->verdict);
}

void wait_site_set_verdict(struct wait_site *site, enum site_verdict verdict)
{
	g_atomic_int_set(&site->verdict, verdict);
}

unsigned int wait_site_n_waiting(const struct wait_site *site)
{
	return site->n_waiting;
}

const struct site_stack *wait_site_stack(const struct wait_site *site)
{
	return site->stack;
}

void **wait_site_data(struct wait_site *site)
{
	return &site->data;
}

static void settle(const struct wait_log *log, struct wait_site *site)
{
	site->report.time_ns += site->n_waiting * (log->looked_ns - site->settled_ns);
	site->report.n_samples += site->n_waiting * (log->n_looks - site->settled_look);
	site->settled_ns = log->looked_ns;
	site->settled_look = log->n_looks;
}

void wait_log_enter(struct wait_log *log, struct wait_site *site)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);

	settle(log, site);
	site->n_waiting++;
}

void wait_log_leave(struct wait_log *log, struct wait_site *site)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);

	settle(log, site);
	site->n_waiting--;
}

void wait_log_advance(struct wait_log *log, int64_t now_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);

	log->looked_ns = now_ns;
	log->n_looks++;
}

GList *wait_log_open(struct wait_log *log, const struct timed_wait *wait)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);

	g_queue_push_tail(&log->ongoing, g_memdup2(wait, sizeof(*wait)));
	return log->ongoing.tail;
}

static int longer_first(const void *a, const void *b)
{
	const struct timed_wait *x = a, *y = b;

	return (x->end_ns - x->start_ns < y->end_ns - y->start_ns) -
	       (x->end_ns - x->start_ns > y->end_ns - y->start_ns);
}

static void add_traced(GArray **waits, const struct timed_wait *wait)
{
	if (!wait->ids.trace[0] && !wait->ids.span[0])
		return;
	*waits = *waits ?: g_array_new(false, false, sizeof(*wait));
	g_array_append_vals(*waits, wait, 1);
	g_array_sort(*waits, longer_first);
	g_array_set_size(*waits, MIN((*waits)->len, MAX_TRACED_WAITS));
}

static void add_ended(struct wait_log *log, const struct timed_wait *wait)
{
	struct site_report *report = &wait->site->report;
	int64_t length_ns = wait->end_ns - wait->start_ns;

	if (!report->lengths_ns)
		report->lengths_ns = g_array_new(false, false, sizeof(int64_t));
	if (log->n_lengths++ < MAX_LENGTHS)
		g_array_append_val(report->lengths_ns, length_ns);
	if (longer_first(wait, &report->longest) < 0) {
		add_traced(&report->traced, &report->longest);
		report->longest = *wait;
	} else {
		add_traced(&report->traced, wait);
	}
	wait->site->has_news = true;
}

void wait_log_close(struct wait_log *log, GList *handle, const struct timed_wait *ended)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);

	g_free(handle->data);
	g_queue_delete_link(&log->ongoing, handle);
	if (ended)
		add_ended(log, ended);
}

void wait_log_add_exact(struct wait_log *log, const struct timed_wait *wait)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);

	wait->site->report.time_ns += wait->end_ns - wait->start_ns;
	wait->site->report.n_samples++;
	add_ended(log, wait);
}

void wait_log_note_end(struct wait_log *log, struct wait_site *site, int64_t seen_for_ns,
		       enum sequel sequel)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);
	struct site_habits *habits = &site->report.habits;

	site->has_news = true;
	habits->n_long_polls += seen_for_ns > LONG_POLL_NS;
	habits->sequels[sequel]++;
	if (++habits->n_ended < MAX_ENDED)
		return;
	habits->n_ended /= 2;
	habits->n_long_polls /= 2;
	for (int i = 0; i < SEQUELS; i++)
		habits->sequels[i] /= 2;
}

void wait_log_note_brief_life(struct wait_log *log, uint32_t kind_id)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);
	struct kind *kind = kind_of(log, kind_id);

	if (kind && ++kind->n_brief_lives >= MAX_BRIEF_LIVES)
		kind->n_brief_lives /= 2;
}

static void report_ongoing(struct wait_log *log, int64_t min_ongoing_ns)
{
	for (GList *link = log->ongoing.head; link; link = link->next) {
		struct timed_wait *wait = link->data;
		struct site_report *report = &wait->site->report;

		wait->end_ns = log->looked_ns;
		add_traced(&report->traced_ongoing, wait);
		if (log->looked_ns - wait->start_ns < min_ongoing_ns)
			continue;
		if (!report->n_ongoing++ || wait->start_ns < report->oldest.start_ns)
			report->oldest = *wait;
	}
}

GArray *wait_log_take(struct wait_log *log, int64_t min_ongoing_ns, uint64_t *ret_n_lost)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);
	GArray *reports = g_array_new(false, false, sizeof(struct site_report));
	GHashTableIter iterator;
	struct wait_site *site;

	g_array_set_clear_func(reports, report_clear);
	report_ongoing(log, min_ongoing_ns);
	g_hash_table_iter_init(&iterator, log->sites);
	while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&site)) {
		struct site_report *report = &site->report;

		settle(log, site);
		if (!site->has_news && !report->time_ns && !report->n_ongoing &&
		    !report->traced_ongoing)
			continue;
		report->site = site;
		report->habits.n_brief_lives = site->kind->n_brief_lives;
		report->habits.reads_requests = site->kind->reads_requests;
		g_array_append_vals(reports, report, 1);
		*report = (struct site_report){ .habits = report->habits };
		site->has_news = false;
	}
	*ret_n_lost = log->n_lost;
	log->n_lost = log->n_lengths = 0;
	return reports;
}

bool wait_log_is_full(struct wait_log *log)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&log->lock);

	return log->is_full;
}
