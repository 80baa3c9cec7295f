#include "exporter/runtimes/node/node_lines.h"

#define MAX_HOPS 8
#define MAX_TRIES 3
#define MAX_WAITS 100
#define WAIT_US 2000
#define CHUNK_BYTES (64 << 10)

#define LINE_SEPARATOR 0x2028
#define PARAGRAPH_SEPARATOR 0x2029

struct text {
	uint64_t address;
	uint32_t length, character_bytes;
};

static bool read_all(void *memory, __u64 address, void *ret, __u32 size_bytes)
{
	return memory_read_all(memory, address, ret, size_bytes);
}

/* During a young collection, a large object has its own address in place of its map. */
static void await_map(const struct jit_walk *heap, uint64_t object)
{
	for (int i = 0; i < MAX_WAITS && object > 1 && node_field(heap, object, 0) == object - 1;
	     i++)
		g_usleep(WAIT_US);
}

/* V8 has flattened a source to parse it, so it is in one piece. */
static bool find_text(const struct jit_walk *heap, uint64_t object, struct text *ret)
{
	struct node_string string;
	uint64_t first = 0;

	for (int hop = 0; hop < MAX_HOPS; hop++, object = string.first) {
		await_map(heap, object);

		uint32_t type = node_type(heap, object), form = type & NODE_STRING_FORM;

		if (type >= NODE_FIRST_NONSTRING ||
		    !node_read(heap, object - 1, &string, sizeof(string)))
			return false;
		ret->length = hop ? ret->length : string.length;
		if (form == NODE_SLICED)
			first += (uint32_t)node_integer(string.second);
		if (form != NODE_SEQUENTIAL && form != NODE_EXTERNAL)
			continue;

		ret->character_bytes = type & NODE_STRING_ONE_BYTE ? 1 : 2;
		ret->address = form == NODE_EXTERNAL ?
				       string.second :
				       object - 1 + offsetof(struct node_string, first);
		ret->address += first * ret->character_bytes;
		return !(type & NODE_STRING_UNCACHED) && first + ret->length <= string.length &&
		       ret->length <= NODE_MAX_SOURCE_BYTES / ret->character_bytes;
	}
	return false;
}

/* `next` is the offset after the character. CR LF is one break. */
static void add_break(GArray *starts, uint32_t next, uint32_t character, uint32_t previous)
{
	if (character == '\n' && previous == '\r')
		g_array_index(starts, uint32_t, starts->len - 1) = next;
	else
		g_array_append_val(starts, next);
}

static GArray *list_starts(const struct jit_walk *heap, const struct text *text)
{
	g_autoptr(GArray) starts = g_array_new(false, true, sizeof(uint32_t));
	g_autofree void *chunk = g_malloc(CHUNK_BYTES);
	uint32_t width = text->character_bytes, previous = 0;

	g_array_set_size(starts, 1);
	for (uint32_t done = 0, n; done < text->length; done += n) {
		n = MIN(text->length - done, CHUNK_BYTES / width);
		if (!node_read(heap, text->address + (uint64_t)done * width, chunk, n * width))
			return NULL;
		for (uint32_t i = 0; i < n; i++) {
			uint32_t c = width == 1 ? ((uint8_t *)chunk)[i] : ((uint16_t *)chunk)[i];

			if (c == '\n' || c == '\r' || c == LINE_SEPARATOR ||
			    c == PARAGRAPH_SEPARATOR)
				add_break(starts, done + i + 1, c, previous);
			previous = c;
		}
		if (starts->len > NODE_MAX_LINES)
			return NULL;
	}
	return g_steal_pointer(&starts);
}

static bool find_source(const struct jit_walk *heap, const struct node_layout *layout,
			uint64_t script, uint64_t id, struct text *ret)
{
	return node_type(heap, script) == layout->script_type &&
	       node_field(heap, script, NODE_SCRIPT_ID) >> 32 == id &&
	       find_text(heap, node_field(heap, script, NODE_SCRIPT_SOURCE), ret);
}

GArray *node_list_lines(const struct memory *memory, const struct node_layout *layout,
			uint64_t script, uint64_t id)
{
	struct runtime_env env = { .read = read_all, .context = (void *)memory };
	struct jit_walk heap = { .env = (uintptr_t)&env };
	struct text before = {}, after = {};

	/* The process runs on, so the text counts only if the collector has not moved it meanwhile.
	 */
	for (int i = 0; i < MAX_TRIES && find_source(&heap, layout, script, id, &before); i++) {
		g_autoptr(GArray) starts = list_starts(&heap, &before);

		if (find_source(&heap, layout, script, id, &after) &&
		    after.address == before.address)
			return g_steal_pointer(&starts);
	}
	return NULL;
}
