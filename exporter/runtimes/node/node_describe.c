#include "exporter/runtimes/node/node_describe.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "exporter/runtimes/loaded_file.h"
#include "exporter/runtimes/node/node_bytecodes.h"

#define MIN_BUILTINS_BYTES (512 << 10)
#define MAX_BUILTINS_BYTES (4 << 20) /* which is below any address in a program */
#define MAX_ZEROED_BYTES (2 << 20)

#define ITEM(index) (NODE_ARRAY_ITEMS + 8 * (index))

/*
 * What V8 does not export, or exports wrongly in some version. It is from V8's src/objects/code.h,
 * deoptimization-data.h, bytecode-array.tq and scope-info.tq, and codegen/source-position-table.cc.
 */
struct version {
	const uint8_t *bytecode_sizes;
	uint8_t major, minor;
	uint8_t stream_bytes, code_data, code_kind, code_size, regexp_kind;
	uint8_t bytecode_positions, scope_start, position_flags;
	uint8_t deopt_literals;
	bool wraps_shared;
};

/* clang-format off */
static const struct version versions[] = {
	{ v8_10_2_bytecodes, 10, 2, 128, 16, 48, 40, 3, 32,  0, 1, ITEM(2), false }, /* Node.js 18 */
	{ v8_11_3_bytecodes, 11, 3,  16, 16, 48, 56, 3, 32,  0, 1, ITEM(2), false }, /* 20 */
	{ v8_12_4_bytecodes, 12, 4,  32,  8, 48, 52, 3, 24,  0, 1, ITEM(2), false }, /* 22 */
	{ v8_13_6_bytecodes, 13, 6,  32,  8, 52, 56, 3, 24, 32, 1, ITEM(3), true },  /* 24 */
	{ v8_14_1_bytecodes, 14, 1,  32,  8, 52, 56, 3, 24, 32, 2, ITEM(3), true },  /* 25 */
	{ v8_14_6_bytecodes, 14, 6,  32,  8, 52, 56, 4, 24, 32, 2, ITEM(3), true },  /* 26 */
};
/* clang-format on */

#define KNOWN_VERSIONS "Node.js 18, 20, 22 and 24 to 26"

struct v8 {
	struct loaded_file file;
	const char *missing; /* the first constant that it lacked */
};

static uint32_t read_symbol(const struct v8 *v8, const char *name)
{
	uint64_t address = loaded_file_symbol(&v8->file, name);

	return address ? memory_number(v8->file.memory, address, sizeof(uint32_t)) : 0;
}

/* Takes the first of these names that it has. None of the constants that we need is 0. */
static uint32_t first_constant(struct v8 *v8, const char *const *names)
{
	for (const char *const *name = names; *name; name++) {
		g_autofree char *symbol = g_strconcat("v8dbg_", *name, NULL);
		uint32_t value = read_symbol(v8, symbol);

		if (value)
			return value;
	}
	v8->missing = v8->missing ?: names[0];
	return 0;
}

#define CONSTANT(v8, ...) first_constant(v8, (const char *const[]){ __VA_ARGS__, NULL })
#define SHARED "class_SharedFunctionInfo__"

static void read_constants(struct v8 *v8, struct node_layout *ret)
{
	ret->script_type = CONSTANT(v8, "type_Script__SCRIPT_TYPE");
	ret->debug_info_type = CONSTANT(v8, "type_DebugInfo__DEBUG_INFO_TYPE");
	ret->scope_type = CONSTANT(v8, "type_ScopeInfo__SCOPE_INFO_TYPE");
	ret->bytecode_type = CONSTANT(v8, "type_BytecodeArray__BYTECODE_ARRAY_TYPE");
	ret->bytes_type = CONSTANT(v8, "type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE",
				   "type_ByteArray__BYTE_ARRAY_TYPE");
	ret->stream_type = CONSTANT(v8, "type_InstructionStream__INSTRUCTION_STREAM_TYPE",
				    "type_Code__CODE_TYPE");
	ret->stream_is_code = ret->stream_type == CONSTANT(v8, "type_Code__CODE_TYPE");

	ret->function_shared = CONSTANT(v8, "class_JSFunction__shared__SharedFunctionInfo");
	ret->shared_scope = CONSTANT(v8, SHARED "name_or_scope_info__Tagged_NameOrScopeInfoT_",
				     SHARED "name_or_scope_info__Tagged_Object_",
				     SHARED "name_or_scope_info__Object");
	ret->shared_script = CONSTANT(v8, SHARED "script__Tagged_HeapObject_",
				      SHARED "script_or_debug_info__HeapObject");
	ret->shared_id = CONSTANT(v8, SHARED "flags__int") + 4;
	ret->scope_locals = 8 + 8 * CONSTANT(v8, "scopeinfo_idx_first_vars");
	ret->bytecode_bytes = CONSTANT(v8, "class_BytecodeArray__data__uintptr_t");
	ret->baseline_kind = CONSTANT(v8, "CodeKindBaseline");
	ret->wasm_frame = CONSTANT(v8, "frametype_WasmFrame");
}

static void add_version(const struct version *version, struct node_layout *ret)
{
	ret->stream_bytes = version->stream_bytes;
	ret->code_data = version->code_data;
	ret->code_kind = version->code_kind;
	ret->code_size = version->code_size;
	ret->regexp_kind = version->regexp_kind;
	ret->bytecode_positions = version->bytecode_positions;
	ret->scope_start = version->scope_start;
	ret->position_flags = version->position_flags;
	ret->deopt_literals = version->deopt_literals;
	ret->deopt_id = version->deopt_literals + 3 * 8;
	ret->deopt_shared = ret->deopt_id + 8;
	ret->deopt_inlinings = ret->deopt_shared + 8;
	ret->deopt_exits = ret->deopt_inlinings + 8;
	ret->maglev_lacks_positions = version->major == 13;
	ret->wraps_shared = version->wraps_shared;
	memcpy(ret->bytecode_sizes, version->bytecode_sizes, NODE_BYTECODES);
}

static bool may_be_builtins(const struct loaded_file *file, uint64_t start, uint32_t size_bytes)
{
	return start >= file->code.start && start < file->code.end && start % 64 == 0 &&
	       size_bytes >= MIN_BUILTINS_BYTES && size_bytes < MAX_BUILTINS_BYTES &&
	       size_bytes <= file->code.end - start;
}

/*
 * V8 keeps the address and the size of its builtins in two variables that it does not export. They
 * are side by side. A wrong pair would do no harm, since no copy would begin with its first word.
 */
static void find_builtins(const struct loaded_file *file, struct node_layout *ret)
{
	uint64_t start = file->zeroed.start & ~7ULL;
	size_t size_bytes = MIN(file->zeroed.end - start, MAX_ZEROED_BYTES);
	g_autofree uint64_t *words = g_malloc(size_bytes);
	size_t n_words = file->memory->read(file->memory->context, start, words, size_bytes) / 8;

	for (size_t i = 1; i + 1 < n_words; i++) {
		for (size_t beside = i - 1; beside <= i + 1; beside += 2) {
			if (words[beside] >> 32 || !may_be_builtins(file, words[i], words[beside]))
				continue;
			ret->builtins = words[i];
			ret->builtins_bytes = words[beside];
			ret->builtins_word = memory_number(file->memory, words[i], 8);
			return;
		}
	}
}

static const struct version *find_version(uint32_t major, uint32_t minor)
{
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			return &versions[i];
	return NULL;
}

int node_describe(const struct memory *memory, uint64_t base, struct node_layout *ret,
		  struct error *err)
{
	struct v8 v8 = { .file = loaded_file_at(memory, base) };
	uint32_t pointer_bytes = read_symbol(&v8, "v8dbg_TaggedSize");

	if (!pointer_bytes)
		return 0;

	uint32_t major = read_symbol(&v8, "_ZN2v88internal7Version6major_E");
	uint32_t minor = read_symbol(&v8, "_ZN2v88internal7Version6minor_E");
	const struct version *version = find_version(major, minor);

	if (!version)
		return error_set(err, -ENOTSUP, "V8 %u.%u is not that of " KNOWN_VERSIONS, major,
				 minor);
	if (pointer_bytes != sizeof(uint64_t))
		return error_set(err, -ENOTSUP, "this V8 was built to compress its pointers");

	*ret = (struct node_layout){};
	read_constants(&v8, ret);
	if (v8.missing)
		return error_set(err, -ENOTSUP, "this V8 does not export v8dbg_%s", v8.missing);
	add_version(version, ret);
	find_builtins(&v8.file, ret);
	return 1;
}
