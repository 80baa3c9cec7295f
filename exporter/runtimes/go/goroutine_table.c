#include "exporter/runtimes/go/goroutine_table.h"

#include "exporter/runtimes/go/go_leads.h"
#include "exporter/runtimes/go/goroutine_stack.h"
#include "exporter/runtimes/go/goroutine_waits.h"

#define MAX_NEW_PER_LOOK 32768
#define MAX_LISTED (1 << 20)
#define INDEX_BYTES 256 /* about what our hash tables need for a block */

/* A wait of this age is read at every other look, and older ones less often in proportion. */
#define OLD_WAIT_NS (2 * NS_PER_SECOND)

/* Beyond the newest few, a block that has not changed for so long is read at every other look. */
#define QUIET_NS (2 * NS_PER_SECOND)
#define N_NEWEST_BLOCKS 3

void goroutine_table_init(struct go_process *process)
{
	process->blocks_by_page = g_hash_table_new(NULL, NULL);
	process->by_goid = g_hash_table_new(NULL, NULL);
	process->blocks = g_ptr_array_new_with_free_func(g_free);
}

void goroutine_table_clear(struct go_process *process)
{
	for (guint i = 0; i < process->blocks->len; i++) {
		struct block *block = process->blocks->pdata[i];

		for (unsigned int j = 0; j < block->n_goroutines; j++)
			g_free(block->goroutines[j].wait);
	}
	g_hash_table_unref(process->blocks_by_page);
	g_hash_table_unref(process->by_goid);
	g_ptr_array_unref(process->blocks);
}

static struct block *block_at(const struct go_process *process, uint64_t address)
{
	return g_hash_table_lookup(process->blocks_by_page,
				   GSIZE_TO_POINTER(address / GO_PAGE_BYTES));
}

static struct goroutine *find_in(struct block *block, uint64_t address)
{
	for (unsigned int i = 0; block && i < block->n_goroutines; i++)
		if (block->goroutines[i].address == address)
			return &block->goroutines[i];
	return NULL;
}

/* `youngest_ns` is when the youngest of its tracked waits was first seen, or 0 if it has none. */
static void set_watch(struct go_process *process, struct block *block, int64_t youngest_ns)
{
	int64_t now_ns = process->look->now_ns;

	if (youngest_ns && !block->in_watched.data) {
		block->in_watched.data = block;
		g_queue_push_head_link(&process->watched, &block->in_watched);
	} else if (!youngest_ns && block->in_watched.data) {
		g_queue_unlink(&process->watched, &block->in_watched);
		block->in_watched.data = NULL;
	}
	block->due_ns = now_ns + (now_ns - youngest_ns) / (OLD_WAIT_NS / LOOK_INTERVAL_NS);
}

/* Its struct holds another goroutine than before. If that has lasted, its parent may be waiting. */
static void note_birth(struct go_process *process, struct goroutine *goroutine,
		       const struct goroutine_view *view)
{
	g_hash_table_remove(process->by_goid, GSIZE_TO_POINTER(goroutine->mark.goid));
	if (view->mark.state == GOROUTINE_DEAD)
		return;
	g_hash_table_insert(process->by_goid, GSIZE_TO_POINTER(view->mark.goid), goroutine);

	const struct goroutine *parent =
		g_hash_table_lookup(process->by_goid, GSIZE_TO_POINTER(view->parent_goid));

	if (parent && process->has_listed_all)
		go_leads_add_parent(process->leads, parent->address);
}

static void read_block(struct go_process *process, struct block *block)
{
	uint8_t bytes[GO_PAGE_BYTES + G_MAX_BYTES];
	uint64_t first = UINT64_MAX, last = 0;
	int64_t youngest_ns = 0, previous_ns = block->read_ns;
	bool has_changed = false;

	if (previous_ns == process->look->now_ns)
		return;
	block->read_ns = process->look->now_ns;
	for (unsigned int i = 0; i < block->n_goroutines; i++) {
		first = MIN(first, block->goroutines[i].address);
		last = MAX(last, block->goroutines[i].address);
	}
	if (!go_read(process, first, bytes, last - first + goroutine_view_bytes(process)))
		return;
	for (unsigned int i = 0; i < block->n_goroutines; i++) {
		struct goroutine *goroutine = &block->goroutines[i];
		struct goroutine_view view = goroutine_view_parse(
			process, goroutine->address, bytes + (goroutine->address - first));

		if (process->layout.g.parent_goid && view.mark.goid != goroutine->mark.goid)
			note_birth(process, goroutine, &view);
		has_changed |= goroutine_waits_update(process, goroutine, &view, previous_ns);
		if (goroutine->wait)
			youngest_ns = MAX(youngest_ns, goroutine->since_ns);
	}
	set_watch(process, block, youngest_ns);
	if (has_changed) {
		block->changed_ns = block->read_ns;
		g_queue_unlink(&process->recent, &block->in_recent);
		g_queue_push_head_link(&process->recent, &block->in_recent);
	}
}

/* Returns its block, or NULL if there is no room. */
static struct block *add_goroutine(struct go_process *process, uint64_t address)
{
	struct block *block = block_at(process, address);

	if (!block && wait_log_reserve(process->log, sizeof(*block) + INDEX_BYTES)) {
		block = g_new0(struct block, 1);
		block->in_recent.data = block;
		g_queue_push_tail_link(&process->recent, &block->in_recent);
		g_ptr_array_add(process->blocks, block);
		g_hash_table_insert(process->blocks_by_page,
				    GSIZE_TO_POINTER(address / GO_PAGE_BYTES), block);
	}
	if (!block || block->n_goroutines == BLOCK_GOROUTINES || find_in(block, address))
		return NULL;
	block->goroutines[block->n_goroutines++].address = address;
	return block;
}

/* The list only grows, and the runtime never frees or moves a goroutine's struct. */
bool goroutine_table_list_new(struct go_process *process)
{
	uint64_t header = process->bias + process->layout.allgs, slice[2], again[2];

	if (!go_read(process, header, slice, sizeof(slice)))
		return false;
	if (MIN(slice[1], MAX_LISTED) <= process->n_listed) {
		process->has_listed_all = true;
		return true;
	}

	size_t n_new = MIN(MIN(slice[1], MAX_LISTED) - process->n_listed, MAX_NEW_PER_LOOK);
	g_autofree uint64_t *addresses = g_new(uint64_t, n_new);
	g_autoptr(GPtrArray) grown = g_ptr_array_new();

	/* If the list has moved meanwhile, what we read may have been freed. */
	if (!go_read(process, slice[0] + process->n_listed * sizeof(uint64_t), addresses,
		     n_new * sizeof(uint64_t)) ||
	    !go_read(process, header, again, sizeof(again)) || again[0] != slice[0])
		return true;
	for (size_t i = 0; i < n_new && addresses[i]; i++, process->n_listed++) {
		struct block *block = add_goroutine(process, addresses[i]);

		if (block)
			g_ptr_array_add(grown, block);
	}

	/* Each goroutine is new only once, so later looks need not make up for these pages. */
	unsigned int n_pages = process->look->n_pages;

	for (guint i = 0; i < grown->len; i++)
		read_block(process, grown->pdata[i]);
	process->look->n_pages = n_pages;
	process->has_listed_all |= n_new < MAX_NEW_PER_LOOK;
	return true;
}

void goroutine_table_read_watched(struct go_process *process)
{
	for (GList *link = process->watched.head, *next; link; link = next) {
		struct block *block = link->data;

		next = link->next;
		if (block->due_ns <= process->look->now_ns)
			read_block(process, block);
	}
}

void goroutine_table_read_recent(struct go_process *process, unsigned int n_blocks)
{
	GList *next = process->recent.head;

	for (unsigned int i = 0; next && i < n_blocks; i++) {
		struct block *block = next->data;

		next = next->next;
		if (i < N_NEWEST_BLOCKS || process->n_looks % 2 ||
		    block->changed_ns > process->look->now_ns - QUIET_NS)
			read_block(process, block);
	}
}

void goroutine_table_read_in_turn(struct go_process *process, unsigned int n_blocks)
{
	for (n_blocks = MIN(n_blocks, process->blocks->len); n_blocks; n_blocks--) {
		process->next_in_turn = (process->next_in_turn + 1) % process->blocks->len;
		read_block(process, process->blocks->pdata[process->next_in_turn]);
	}
}

struct goroutine *goroutine_table_find(struct go_process *process, uint64_t address)
{
	return find_in(block_at(process, address), address);
}

struct goroutine *goroutine_table_read(struct go_process *process, uint64_t address)
{
	struct block *block = block_at(process, address);
	struct goroutine *goroutine = find_in(block, address);

	if (goroutine)
		read_block(process, block);
	return goroutine;
}

void goroutine_table_watch(struct go_process *process, const struct goroutine *goroutine)
{
	set_watch(process, block_at(process, goroutine->address), process->look->now_ns);
}
