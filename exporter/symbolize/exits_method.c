#include "exporter/symbolize/exits_method.h"

#include "exporter/symbolize/plt.h"
#include "exporter/unwind/instruction.h"

#define MAX_INSTRUCTIONS 16384
#define MAX_STUBS 64

struct search {
	const struct elf_file *file;
	struct image image;
	struct symbols *symbols;
	GHashTable *seen; /* addresses */
	GArray *pending, *exits;
	unsigned int n_stubs;
};

int exits_request(struct worker *worker, const struct worker_file *file,
		  struct probed_function *functions, size_t count, GArray *ret_exits,
		  struct error *err)
{
	struct worker_call call = worker_call_begin(worker, &exits_method, file);
	g_autoptr(GVariant) reply = NULL, stepped = NULL, exits = NULL;
	GVariantBuilder request;
	gsize n_stepped, n_exits;

	g_variant_builder_init(&request, G_VARIANT_TYPE(exits_method.request_type));
	for (size_t i = 0; i < count; i++)
		g_variant_builder_add(&request, "(tb)", functions[i].offset,
				      functions[i].wants_exits);

	int r = worker_call_send(&call, g_variant_builder_end(&request), &reply, err);

	if (r < 0)
		return r;
	g_variant_get(reply, "(@ab@at)", &stepped, &exits);

	const guchar *flags = g_variant_get_fixed_array(stepped, &n_stepped, 1);
	const uint64_t *offsets = g_variant_get_fixed_array(exits, &n_exits, sizeof(uint64_t));

	if (n_stepped != count || n_exits > MAX_EXITS)
		return worker_call_reject(&call, err);
	for (size_t i = 0; i < count; i++)
		functions[i].is_stepped = flags[i];
	g_array_append_vals(ret_exits, offsets, n_exits);
	return 0;
}

/* On x86-64 every kernel emulates these: see arch/x86/kernel/uprobes.c. */
static bool is_emulated(const struct image *image, struct reader code)
{
	uint8_t byte = reader_byte(&code);
	uint8_t opcode = byte == 0x41 ? reader_byte(&code) : byte;

	return !image->machine.is_arm64 && (opcode >> 3 == 0x50 >> 3 /* push */ || byte == 0xe9 ||
					    byte == 0xeb /* jmp */ || byte == 0x90 /* nop */);
}

/* The decoder also takes a jump through a slot for a return. */
static bool is_return(const struct image *image, struct reader code)
{
	uint32_t word = reader_unsigned(&code, MIN(code.left, 4));

	if (image->machine.is_arm64)
		return word == 0xd65f03c0 /* ret */ ||
		       (word | 0x400) == 0xd65f0fff /* retaa, retab */;
	return (word & 0xff) == 0xc3 || (word & 0xffff) == 0xc3f3;
}

static void add_exit(struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->image.n_segments && search->exits->len < MAX_EXITS; i++) {
		const struct segment *segment = &search->image.segments[i];
		uint64_t offset = address - segment->bytes.address + segment->offset;

		if (segment->executable && address - segment->bytes.address < segment->bytes.left)
			g_array_append_val(search->exits, offset);
	}
}

/* A library jumps to its own exported functions through its PLT. */
static void add_target(struct search *search, uint64_t address)
{
	const char *name = plt_target(search->file, search->symbols, address);
	uint64_t offset;

	if (name && search->n_stubs++ >= MAX_STUBS)
		return;
	if (name) {
		g_autoptr(GVariant) found = g_variant_ref_sink(
			symbols_locate(search->file, (const char *[]){ name, NULL }));

		g_variant_get_child(found, 0, "(tt)", &offset, NULL);
		if (!offset || !elf_file_address(search->file, offset, &address))
			return;
	}
	g_array_append_val(search->pending, address);
}

/* Decodes only what control can reach, so that every exit is the start of an instruction. */
static void follow(struct search *search, uint64_t address)
{
	struct reader code = image_at(&search->image, address);

	while (g_hash_table_size(search->seen) < MAX_INSTRUCTIONS &&
	       g_hash_table_add(search->seen, GSIZE_TO_POINTER(code.address))) {
		struct reader start = code;
		struct instruction instruction = instruction_read(&search->image.machine, &code);

		if (instruction.flow == FLOW_RETURN && is_return(&search->image, start))
			add_exit(search, start.address);
		if (instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP)
			add_target(search, instruction.target);
		if (instruction.flow >= FLOW_JUMP)
			return;
	}
}

GVariant *exits_find(const struct elf_file *file, GVariant *request)
{
	g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GArray) exits = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct search search = { file, .seen = seen, .pending = pending, .exits = exits };
	bool has_code = image_init(&search.image, file->elf);
	GVariantBuilder stepped;

	g_variant_builder_init(&stepped, G_VARIANT_TYPE("ab"));
	for (size_t i = 0; i < g_variant_n_children(request); i++) {
		uint64_t offset, address = 0;
		gboolean wants_exits;

		g_variant_get_child(request, i, "(tb)", &offset, &wants_exits);

		bool is_there = has_code && elf_file_address(file, offset, &address);

		g_variant_builder_add(
			&stepped, "b",
			!is_there || !is_emulated(&search.image, image_at(&search.image, address)));
		if (is_there && wants_exits)
			g_array_append_val(pending, address);
	}
	if (pending->len) {
		search.symbols =
			symbols_new((struct elf_file *const[]){ (struct elf_file *)file }, 1);
		for (guint i = 0; i < pending->len; i++)
			follow(&search, g_array_index(pending, uint64_t, i));
		symbols_free(search.symbols);
	}
	return g_variant_new("(ab@at)", &stepped,
			     g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, exits->data,
						       exits->len, sizeof(uint64_t)));
}

static int handle(struct worker_request *request, GVariant **ret_reply, struct error *err)
{
	AUTO(elf_file_free) struct elf_file *file = NULL;
	int r = elf_file_map(request->fd, &file, err);

	if (r < 0)
		return r;
	*ret_reply = exits_find(file, request->body);
	return 0;
}

const struct worker_method exits_method = {
	.name = "exits",
	.request_type = "a(tb)",
	.reply_type = "(abat)", /* `is_stepped` for each function, and the exits */
	.handle = handle,
};
