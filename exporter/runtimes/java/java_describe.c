#include "exporter/runtimes/java/java_describe.h"

#include <errno.h>

#include "exporter/runtimes/java/java_threads.h"
#include "exporter/runtimes/java/perf_data.h"

#define FIRST_TIMING_ARRIVAL_APART 13

/* `start` is where the field's structure is in its block. */
static struct java_field field_at(struct jvm *jvm, uint64_t start, const char *name)
{
	struct vm_entry entry = name ? jvm_need(jvm, name) : (struct vm_entry){};

	entry.value += start;
	if (name && (entry.value >= JAVA_HEADER_BYTES || !entry.width || entry.width > 8))
		jvm->missing = jvm->missing ?: name;
	return (struct java_field){ entry.value % JAVA_HEADER_BYTES, entry.width % 16 };
}

static struct java_field field(struct jvm *jvm, const char *name)
{
	return field_at(jvm, jvm_value(jvm, "HeapBlock"), name);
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

static void describe_blobs(struct jvm *jvm, struct java_layout *layout)
{
	place_names *names = jvm_has(jvm, "CompiledMethod") ? &before_23 : &from_25;

	for (int place = 0; place < JAVA_PLACES; place++)
		layout->places[place] = (struct java_place){ field(jvm, (*names)[place][0]),
							     field(jvm, (*names)[place][1]),
							     field(jvm, (*names)[place][2]) };
	layout->block_bytes = jvm_value(jvm, "HeapBlock");
	layout->nmethod_bytes = jvm_value(jvm, "nmethod");
	layout->is_used = field_at(jvm, 0, "HeapBlock::Header::_used");
	layout->name = field(jvm, "CodeBlob::_name");
	layout->header_bytes = field(jvm, "CodeBlob::_header_size");
	layout->frame_words = field(jvm, "CodeBlob::_frame_size");
	layout->frame_complete = field(jvm, "CodeBlob::_frame_complete_offset");
	layout->method = field(jvm, jvm_either(jvm, "nmethod::_method", "CompiledMethod::_method"));
	layout->compile_id = field(jvm, "nmethod::_compile_id");
	layout->original_pc = field(jvm, "nmethod::_orig_pc_offset");
	layout->pc_bytes = jvm_value(jvm, "PcDesc");
	layout->pc_offset = jvm_value(jvm, "PcDesc::_pc_offset");
	layout->pc_scope = jvm_value(jvm, "PcDesc::_scope_decode_offset");
}

static void describe_methods(struct jvm *jvm, struct java_layout *layout)
{
	layout->method_const = jvm_value(jvm, "Method::_constMethod");
	layout->const_pool = jvm_value(jvm, "ConstMethod::_constants");
	layout->const_words = jvm_value(jvm, "ConstMethod::_constMethod_size");
	layout->const_flags = jvm_value(
		jvm, jvm_either(jvm, "ConstMethod::_flags._flags", "ConstMethod::_flags"));
	layout->const_code_bytes = jvm_value(jvm, "ConstMethod::_code_size");
	layout->const_name = jvm_value(jvm, "ConstMethod::_name_index");
	layout->const_bytes = jvm_value(jvm, "ConstMethod");
	layout->has_lines =
		jvm_value(jvm, jvm_either(jvm, "ConstMethodFlags::_misc_has_linenumber_table",
					  "ConstMethod::_has_linenumber_table"));
	layout->pool_class = jvm_value(jvm, "ConstantPool::_pool_holder");
	layout->pool_bytes = jvm_value(jvm, "ConstantPool");
	if (jvm_has(jvm, "ConstantPool::_source_file_name_index"))
		layout->pool_source = jvm_value(jvm, "ConstantPool::_source_file_name_index");
	else
		layout->class_source = jvm_value(jvm, "InstanceKlass::_source_file_name_index");
	layout->class_name = jvm_value(jvm, "Klass::_name");
	layout->symbol_length = jvm_value(jvm, "Symbol::_length");
	layout->symbol_text = jvm_value(jvm, "Symbol::_body");
}

static void describe_code(struct jvm *jvm, struct java_layout *layout)
{
	uint64_t queue = jvm_read(jvm, 0, "AbstractInterpreter::_code");
	uint64_t heaps = jvm_read(jvm, 0, "CodeCache::_heaps");
	uint64_t n_heaps =
		jvm_read(jvm, heaps,
			 jvm_either(jvm, "GrowableArrayBase::_len", "GenericGrowableArray::_len"));
	uint64_t list = jvm_read(jvm, heaps, "GrowableArray<int>::_data");

	layout->call_stub_return = jvm_read(jvm, 0, "StubRoutines::_call_stub_return_address");
	layout->interpreter_start = jvm_read(jvm, queue, "StubQueue::_stub_buffer");
	layout->interpreter_end =
		layout->interpreter_start + jvm_read(jvm, queue, "StubQueue::_buffer_limit");
	for (uint64_t i = 0; i < MIN(n_heaps, JAVA_HEAPS); i++) {
		uint64_t heap =
			memory_number(jvm->memory, list + i * sizeof(uint64_t), sizeof(uint64_t));
		uint64_t code = heap + jvm_value(jvm, "CodeHeap::_memory");

		layout->heaps[i] = (struct java_heap){
			jvm_read(jvm, code, "VirtualSpace::_low_boundary"),
			jvm_read(jvm, code, "VirtualSpace::_high_boundary"),
			jvm_read(jvm, heap + jvm_value(jvm, "CodeHeap::_segmap"),
				 "VirtualSpace::_low_boundary"),
		};
		layout->segment_shift = jvm_read(jvm, heap, "CodeHeap::_log2_segment_size");
	}
}

/* Java code starts the second thread, so by then the interpreter is in its place. */
static bool has_started(struct jvm *jvm)
{
	return jvm_read(jvm, 0, "Threads::_number_of_threads") > 1;
}

int java_describe(const struct memory *memory, uint64_t base, struct java_layout *ret,
		  struct pause_clock *ret_pauses, struct error *err)
{
	AUTO(vm_structs_free) struct vm_structs *structs = vm_structs_read(memory, base);
	struct jvm jvm = { memory, .structs = structs };
	uint64_t version = jvm_read(&jvm, 0, "Abstract_VM_Version::_vm_major_version");
	bool is_started = has_started(&jvm);

	*ret = (struct java_layout){ .version = version };
	describe_blobs(&jvm, ret);
	describe_methods(&jvm, ret);
	describe_code(&jvm, ret);
	java_threads_describe(jvm, version, &ret->threads);
	perf_data_find_pauses(memory, jvm_read(&jvm, 0, "PerfMemory::_prologue"), ret_pauses);
	ret_pauses->total_lacks_arrival = version >= FIRST_TIMING_ARRIVAL_APART;
	if (jvm.missing)
		return error_set(err, -ENOTSUP,
				 "this JVM's tables lack %s, which OpenJDK 11, 17, 21 and 25 have",
				 jvm.missing);
	return is_started ? 0 : error_set(err, -EAGAIN, "the JVM is still starting");
}
