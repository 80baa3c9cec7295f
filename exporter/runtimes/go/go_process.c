#include "exporter/runtimes/go/go_process.h"

#include "exporter/runtimes/go/go_leads.h"
#include "exporter/runtimes/go/go_waits.h"
#include "exporter/runtimes/go/goroutine_table.h"
#include "exporter/runtimes/go/goroutine_waits.h"

#define MAX_CANDIDATE_MAPPINGS 256

/* What each look may read, however little the process has run. */
#define MIN_RECENT_BLOCKS 6
#define LOOKS_PER_TURN 4 /* and one more block in so many looks */
#define MIN_STACKS 64
#define LABEL_SETS 4
#define MIN_IDLE_STACKS 1
#define MIN_BUSY_STACKS 2

/* The runtime remembers 256 collections, so we need not ask at every look. */
#define PAUSE_READING_NS (500 * NS_PER_MS)
#define MAX_PAUSE_NS (600 * NS_PER_SECOND)

bool go_read(struct go_process *process, uint64_t address, void *ret, size_t size_bytes)
{
	process->look->n_pages +=
		(address % GO_PAGE_BYTES + size_bytes + GO_PAGE_BYTES - 1) / GO_PAGE_BYTES;
	return pread(process->memory_fd, ret, size_bytes, address) == (ssize_t)size_bytes;
}

struct wait_site *go_site_of_code(struct go_process *process, uint64_t address)
{
	return wait_log_site(
		process->log,
		&(struct site_stack){ .status = UNWIND_COMPLETE,
				      .n_frames = 1,
				      .offsets = { go_code_offset(process, address) } });
}

/* Tries each executable mapping for the program's code, which may also be in a library. */
static bool find_bias(const struct goroutine_layout *layout, const char *maps, int memory_fd,
		      uint64_t *ret)
{
	uint64_t address = layout->routines[ROUTINE_LIST_GOROUTINES].start;
	uint64_t wanted = address - layout->text.start + layout->text_offset;
	uint8_t code[sizeof(layout->signature)];
	unsigned int n_tried = 0;

	for (const char *line = maps; line && n_tried < MAX_CANDIDATE_MAPPINGS;
	     line = strchr(line + 1, '\n')) {
		char *rest;
		uint64_t start = g_ascii_strtoull(line, &rest, 16);

		if (*rest != '-')
			break;

		uint64_t end = g_ascii_strtoull(rest + 1, &rest, 16);

		if (!g_str_has_prefix(rest, " r-xp "))
			continue;

		uint64_t distance = wanted - g_ascii_strtoull(rest + strlen(" r-xp "), NULL, 16);

		if (distance >= end - start)
			continue;
		n_tried++;
		*ret = start + distance - address;
		if (pread(memory_fd, code, sizeof(code), start + distance) == sizeof(code) &&
		    memcmp(code, layout->signature, sizeof(code)) == 0)
			return true;
	}
	return false;
}

static void *go_attach(GBytes *description, const char *maps, int memory_fd, struct wait_log *log)
{
	g_autofree struct go_process *process = g_new0(struct go_process, 1);

	if (g_bytes_get_size(description) != sizeof(process->layout))
		return NULL;
	memcpy(&process->layout, g_bytes_get_data(description, NULL), sizeof(process->layout));
	if (!goroutine_layout_is_sound(&process->layout) ||
	    !find_bias(&process->layout, maps, memory_fd, &process->bias))
		return NULL;
	process->memory_fd = memory_fd;
	process->log = log;
	process->like_sightings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	process->leads = go_leads_new();
	goroutine_table_init(process);
	return g_steal_pointer(&process);
}

static void go_detach(void *state)
{
	struct go_process *process = state;

	goroutine_table_clear(process);
	go_leads_free(process->leads);
	g_hash_table_unref(process->like_sightings);
	g_free(process);
}

/* A collection stops the world twice. The runtime keeps the sum, and when the second stop ended. */
static void read_pauses(struct go_process *process)
{
	struct {
		int64_t lengths_ns[PAUSE_SLOTS], ends_ns[PAUSE_SLOTS];
	} pauses;
	uint64_t address = process->bias + process->layout.pause_ns;
	uint32_t n_before = process->n_collections;
	bool is_first = !process->pauses_read_ns;

	process->owes_pauses = false;
	process->pauses_read_ns = process->look->now_ns;
	if (!process->layout.pause_ns ||
	    !go_read(process, address + sizeof(pauses), &process->n_collections,
		     sizeof(uint32_t)) ||
	    is_first || process->n_collections == n_before ||
	    !go_read(process, address, &pauses, sizeof(pauses)))
		return;

	struct wait_site *site =
		go_site_of_code(process, process->layout.routines[ROUTINE_END_OF_MARKING].start);
	int64_t wall_ns = clock_wall_ns(), now_ns = clock_monotonic_ns();

	for (uint32_t n = MIN(process->n_collections - n_before, PAUSE_SLOTS); site && n; n--) {
		uint32_t slot = (process->n_collections - n) % PAUSE_SLOTS;
		int64_t length_ns = pauses.lengths_ns[slot];
		int64_t age_ns =
			wall_ns - CLAMP(pauses.ends_ns[slot], wall_ns - MAX_PAUSE_NS, wall_ns);
		struct timed_wait pause = { site, .end_ns = now_ns - age_ns };

		if (length_ns <= 0 || length_ns > MAX_PAUSE_NS)
			continue;
		pause.start_ns = pause.end_ns - length_ns;
		wait_log_add_exact(process->log, &pause);
	}
}

/* Returns false if the process has gone. */
static bool look_at_all(struct go_process *process)
{
	const struct look *look = process->look;

	if (!process->n_looks)
		process->last_look_ns = look->now_ns;
	if (look->has_run || !process->has_listed_all) {
		if (!goroutine_table_list_new(process))
			return false;
		goroutine_table_read_watched(process);
		goroutine_table_read_recent(process, MIN_RECENT_BLOCKS + look->spare_pages / 4);
		go_leads_follow(process);
		goroutine_table_read_in_turn(process, (process->n_looks % LOOKS_PER_TURN == 0) +
							      look->spare_pages / 8);
		process->owes_pauses = true;
		process->n_looks++;
	} else {
		/* Nothing has changed, so this only lets the waits that we know grow older. */
		goroutine_table_read_watched(process);
		/* But the last look may have left the semaphores out. */
		go_leads_catch_up(process);
	}
	if (process->owes_pauses && look->now_ns - process->pauses_read_ns >= PAUSE_READING_NS)
		read_pauses(process);
	process->last_look_ns = look->now_ns;
	return true;
}

static bool go_look(void *state, struct look *look)
{
	struct go_process *process = state;

	process->look = look;
	process->n_stacks = MIN_STACKS + look->spare_pages / 32;
	process->n_label_sets = LABEL_SETS;
	process->n_idle_stacks = MIN_IDLE_STACKS + look->spare_pages / 32;
	process->n_busy_stacks = MIN_BUSY_STACKS + look->spare_pages / 32;
	if (look->is_follow_up)
		goroutine_waits_follow_up(process);
	else if (!look_at_all(process))
		return false;
	goroutine_waits_find_holder(process);
	look->follow_up_ns = goroutine_waits_next_follow_up(process);
	return true;
}

const struct coroutine_runtime goroutines = {
	.name = "goroutine",
	.describe_file = goroutine_layout_describe,
	.attach = go_attach,
	.look = go_look,
	.detach = go_detach,
	.explain = go_waits_explain,
	.is_deferred_by = go_waits_is_deferred_by,
};
