#include "exporter/runtimes/java/java_describe.h"

#include <errno.h>

#include "exporter/runtimes/java/perf_data.h"

#define FIRST_WITHOUT_ZERO_BYTES 20
#define FIRST_TIMING_ARRIVAL_APART 13

struct description {
	const struct memory *memory;
	const struct vm_structs *structs;
	const char *missing; /* the first name that it needed and did not find */
};

static bool has(const struct description *jvm, const char *name)
{
	return vm_structs_find(jvm->structs, name);
}

static struct vm_entry need(struct description *jvm, const char *name)
{
	const struct vm_entry *entry = vm_structs_find(jvm->structs, name);

	if (!entry)
		jvm->missing = jvm->missing ?: name;
	return entry ? *entry : (struct vm_entry){};
}

static uint64_t value(struct description *jvm, const char *name)
{
	return need(jvm, name).value;
}

/* The name that newer versions have, if this one has it. */
static const char *either(const struct description *jvm, const char *newer, const char *older)
{
	return has(jvm, newer) ? newer : older;
}

/* Reads a field of the object at that address, or a static one if that is 0. */
static uint64_t read_field(struct description *jvm, uint64_t object, const char *name)
{
	struct vm_entry entry = need(jvm, name);

	return memory_number(jvm->memory, object + entry.value, MIN(entry.width, sizeof(uint64_t)));
}

static struct java_field field(struct description *jvm, const char *name)
{
	struct vm_entry entry = name ? need(jvm, name) : (struct vm_entry){};

	if (name && (entry.value >= JAVA_HEADER_BYTES || !entry.width || entry.width > 8))
		jvm->missing = jvm->missing ?: name;
	return (struct java_field){ entry.value % JAVA_HEADER_BYTES, entry.width % 16 };
}

/* The names of each place's three fields. */
typedef const char *const place_names[JAVA_PLACES][3];

static place_names before_23 = {
	[JAVA_CODE] = { "CodeBlob::_code_begin" },
	[JAVA_ENTRY] = { "nmethod::_verified_entry_point" },
	[JAVA_PCS] = { NULL, "nmethod::_scopes_pcs_offset" },
	[JAVA_PCS_END] = { NULL, "nmethod::_dependencies_offset" },
	[JAVA_SCOPES] = { "CompiledMethod::_scopes_data_begin" },
	[JAVA_METADATA] = { NULL, "nmethod::_metadata_offset" },
	[JAVA_DEOPT] = { "CompiledMethod::_deopt_handler_begin" },
	[JAVA_DEOPT_HANDLE] = { "CompiledMethod::_deopt_mh_handler_begin" },
};

static place_names from_25 = {
	[JAVA_CODE] = { NULL, "CodeBlob::_code_offset" },
	[JAVA_ENTRY] = { NULL, "CodeBlob::_code_offset", "nmethod::_verified_entry_offset" },
	[JAVA_PCS] = { "nmethod::_immutable_data", "nmethod::_scopes_pcs_offset" },
	[JAVA_PCS_END] = { "nmethod::_immutable_data", "nmethod::_scopes_data_offset" },
	[JAVA_SCOPES] = { "nmethod::_immutable_data", "nmethod::_scopes_data_offset" },
	[JAVA_METADATA] = { "CodeBlob::_mutable_data", "CodeBlob::_relocation_size" },
	[JAVA_DEOPT] = { NULL, "nmethod::_deopt_handler_offset" },
	[JAVA_DEOPT_HANDLE] = { NULL, "nmethod::_deopt_mh_handler_offset" },
};

static void describe_blobs(struct description *jvm, struct java_layout *layout)
{
	place_names *names = has(jvm, "CompiledMethod") ? &before_23 : &from_25;

	for (int place = 0; place < JAVA_PLACES; place++)
		layout->places[place] = (struct java_place){ field(jvm, (*names)[place][0]),
							     field(jvm, (*names)[place][1]),
							     field(jvm, (*names)[place][2]) };
	layout->block_bytes = value(jvm, "HeapBlock");
	layout->nmethod_bytes = value(jvm, "nmethod");
	layout->name = field(jvm, "CodeBlob::_name");
	layout->header_bytes = field(jvm, "CodeBlob::_header_size");
	layout->frame_words = field(jvm, "CodeBlob::_frame_size");
	layout->frame_complete = field(jvm, "CodeBlob::_frame_complete_offset");
	layout->method = field(jvm, either(jvm, "nmethod::_method", "CompiledMethod::_method"));
	layout->compile_id = field(jvm, "nmethod::_compile_id");
	layout->original_pc = field(jvm, "nmethod::_orig_pc_offset");
	layout->pc_bytes = value(jvm, "PcDesc");
	layout->pc_offset = value(jvm, "PcDesc::_pc_offset");
	layout->pc_scope = value(jvm, "PcDesc::_scope_decode_offset");
}

static void describe_methods(struct description *jvm, struct java_layout *layout)
{
	layout->method_const = value(jvm, "Method::_constMethod");
	layout->const_pool = value(jvm, "ConstMethod::_constants");
	layout->const_words = value(jvm, "ConstMethod::_constMethod_size");
	layout->const_flags =
		value(jvm, either(jvm, "ConstMethod::_flags._flags", "ConstMethod::_flags"));
	layout->const_code_bytes = value(jvm, "ConstMethod::_code_size");
	layout->const_name = value(jvm, "ConstMethod::_name_index");
	layout->const_bytes = value(jvm, "ConstMethod");
	layout->has_lines = value(jvm, either(jvm, "ConstMethodFlags::_misc_has_linenumber_table",
					      "ConstMethod::_has_linenumber_table"));
	layout->pool_class = value(jvm, "ConstantPool::_pool_holder");
	layout->pool_bytes = value(jvm, "ConstantPool");
	if (has(jvm, "ConstantPool::_source_file_name_index"))
		layout->pool_source = value(jvm, "ConstantPool::_source_file_name_index");
	else
		layout->class_source = value(jvm, "InstanceKlass::_source_file_name_index");
	layout->class_name = value(jvm, "Klass::_name");
	layout->symbol_length = value(jvm, "Symbol::_length");
	layout->symbol_text = value(jvm, "Symbol::_body");
}

static void describe_code(struct description *jvm, struct java_layout *layout)
{
	uint64_t queue = read_field(jvm, 0, "AbstractInterpreter::_code");
	uint64_t heaps = read_field(jvm, 0, "CodeCache::_heaps");
	uint64_t n_heaps = read_field(
		jvm, heaps, either(jvm, "GrowableArrayBase::_len", "GenericGrowableArray::_len"));
	uint64_t list = read_field(jvm, heaps, "GrowableArray<int>::_data");

	layout->call_stub_return = read_field(jvm, 0, "StubRoutines::_call_stub_return_address");
	layout->interpreter_start = read_field(jvm, queue, "StubQueue::_stub_buffer");
	layout->interpreter_end =
		layout->interpreter_start + read_field(jvm, queue, "StubQueue::_buffer_limit");
	for (uint64_t i = 0; i < MIN(n_heaps, JAVA_HEAPS); i++) {
		uint64_t heap =
			memory_number(jvm->memory, list + i * sizeof(uint64_t), sizeof(uint64_t));
		uint64_t code = heap + value(jvm, "CodeHeap::_memory");

		layout->heaps[i] = (struct java_heap){
			read_field(jvm, code, "VirtualSpace::_low_boundary"),
			read_field(jvm, code, "VirtualSpace::_high_boundary"),
			read_field(jvm, heap + value(jvm, "CodeHeap::_segmap"),
				   "VirtualSpace::_low_boundary"),
		};
		layout->segment_shift = read_field(jvm, heap, "CodeHeap::_log2_segment_size");
	}
}

/* The JVM trims the interpreter's buffer once it has generated it, before it loads any class. */
static bool has_started(struct description *jvm)
{
	return read_field(
		jvm, 0,
		either(jvm, "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]",
		       "SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]"));
}

int java_describe(const struct memory *memory, uint64_t base, struct java_layout *ret,
		  struct pause_clock *ret_pauses, struct error *err)
{
	AUTO(vm_structs_free) struct vm_structs *structs = vm_structs_read(memory, base);
	struct description jvm = { memory, .structs = structs };
	uint64_t version = read_field(&jvm, 0, "Abstract_VM_Version::_vm_major_version");
	bool is_started = has_started(&jvm);

	*ret = (struct java_layout){ .excluded_bytes = version >= FIRST_WITHOUT_ZERO_BYTES };
	describe_blobs(&jvm, ret);
	describe_methods(&jvm, ret);
	describe_code(&jvm, ret);
	perf_data_find_pauses(memory, read_field(&jvm, 0, "PerfMemory::_prologue"), ret_pauses);
	ret_pauses->total_lacks_arrival = version >= FIRST_TIMING_ARRIVAL_APART;
	if (jvm.missing)
		return error_set(err, -ENOTSUP,
				 "this JVM's tables lack %s, which OpenJDK 11, 17, 21 and 25 have",
				 jvm.missing);
	return is_started ? 0 : error_set(err, -EAGAIN, "the JVM is still starting");
}
