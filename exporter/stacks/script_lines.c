#include "exporter/stacks/script_lines.h"

#include "exporter/base/clock.h"
#include "exporter/base/generations.h"
#include "exporter/base/hash.h"

/* In each of two generations. */
#define MAX_BYTES (4 << 20)
#define SCRIPT_BYTES 128 /* besides its lines */

/* The collector may have been moving it, or its cgroup may have been held up. */
#define MAX_TRIES 4
#define RETRY_NS (30 * NS_PER_SECOND)

struct script {
	GArray *starts;	     /* NULL if it could not be read */
	uint64_t generation; /* in which its size was last counted */
	unsigned int n_tries;
	int64_t retry_ns;
};

struct script_lines {
	struct jit_layouts *layouts;
	/* Its own, so that walks of waiting threads do not use up a cgroup's time. */
	struct process_reader *reader;
	struct generations scripts;
	uint64_t generation;
	size_t recent_bytes;
};

static void script_free(gpointer data)
{
	g_clear_pointer(&((struct script *)data)->starts, g_array_unref);
	g_free(data);
}

struct script_lines *script_lines_new(struct jit_layouts *layouts, int procfs_fd,
				      const struct work_queue_options *queues)
{
	struct script_lines *lines = g_new(struct script_lines, 1);

	*lines = (struct script_lines){ layouts, process_reader_new(procfs_fd, queues),
					generations_new(script_free), .generation = 1 };
	return lines;
}

bool script_lines_free(struct script_lines *lines)
{
	bool ended = process_reader_free(lines->reader);

	generations_clear(&lines->scripts);
	g_free(lines);
	return ended;
}

/* Returns NULL if the process is not known. */
static struct script *find_script(struct script_lines *lines, const struct script_ref *ref)
{
	struct process_ref process;
	const struct jit_layout *layout = jit_layouts_of_pid(lines->layouts, ref->pid, &process);

	if (!layout)
		return NULL;

	uint64_t identity[] = { process.start_ns, process.start_stack, ref->tid, ref->address,
				ref->id };
	uint64_t key = hash_bytes(identity, sizeof(identity));
	struct script *script = generations_find(&lines->scripts, key);
	int64_t now_ns = clock_monotonic_ns();

	if (!script)
		script = generations_add(&lines->scripts, key, g_new0(struct script, 1));
	if (script->starts || script->n_tries >= MAX_TRIES || now_ns < script->retry_ns)
		return script;

	script->n_tries++;
	script->retry_ns = now_ns + RETRY_NS;
	script->generation = 0;
	process_reader_list_lines(lines->reader, &process, layout, ref, &script->starts);
	/* Its frames so far would otherwise lack their lines for as long as the process lives. */
	if (!script->starts && script->n_tries < MAX_TRIES)
		jit_layouts_renew(lines->layouts, ref->pid);
	return script;
}

static uint32_t count_up_to(const GArray *starts, uint32_t offset)
{
	uint32_t low = 0, high = starts->len;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (g_array_index(starts, uint32_t, middle) <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static uint32_t find_line(void *context, const struct script_ref *ref, uint32_t offset)
{
	struct script_lines *lines = context;

	if (lines->recent_bytes >= MAX_BYTES) {
		generations_turn(&lines->scripts, 0);
		lines->generation++;
		lines->recent_bytes = 0;
	}

	struct script *script = find_script(lines, ref);

	if (script && script->generation != lines->generation) {
		script->generation = lines->generation;
		lines->recent_bytes +=
			SCRIPT_BYTES +
			(script->starts ? script->starts->len * sizeof(uint32_t) : 0);
	}
	return script && script->starts ? count_up_to(script->starts, offset) : 0;
}

struct line_finder script_lines_finder(struct script_lines *lines)
{
	return (struct line_finder){ find_line, lines };
}
