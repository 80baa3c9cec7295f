#include "exporter/runtimes/java/java_threads.h"

#include "exporter/runtimes/java/java_fields.h"
#include "exporter/runtimes/runtime.h"

#define FIRST_WITH_PACKED_ARRAYS 23
#define MAX_MONITORS 16
#define MAX_LOCK_STACK 8
#define ANONYMOUS_OWNER 1 /* it is in its owner's stack of locks instead */
#define CODER_UTF16 1

static uint64_t optional(struct jvm *jvm, const char *name)
{
	return jvm_has(jvm, name) ? jvm_value(jvm, name) : 0;
}

static void describe_heap(struct jvm *jvm, uint64_t version, struct java_threads_layout *layout)
{
	const char *base = jvm_either(jvm, "CompressedOops::_base",
				      jvm_either(jvm, "CompressedOops::_narrow_oop._base",
						 "Universe::_narrow_oop._base"));
	const char *shift = jvm_either(jvm, "CompressedOops::_shift",
				       jvm_either(jvm, "CompressedOops::_narrow_oop._shift",
						  "Universe::_narrow_oop._shift"));

	layout->narrow_base = memory_number(jvm->memory, jvm_value(jvm, base), sizeof(uint64_t));
	layout->narrow_shift = jvm_read(jvm, 0, shift) % 32;
	layout->has_narrow_references = jvm_flag(jvm, "UseCompressedOops", false);
	layout->has_shifted_references = jvm_has(jvm, "ZGlobalsForVMStructs::_ZPointerLoadShift") &&
					 jvm_flag(jvm, "UseZGC", false) &&
					 jvm_flag(jvm, "ZGenerational", true);
	layout->has_handles = jvm_has(jvm, "OopHandle::_obj");
	layout->header_bytes = jvm_flag(jvm, "UseCompactObjectHeaders", false)	 ? 8 :
			       jvm_flag(jvm, "UseCompressedClassPointers", true) ? 12 :
										   16;
	/* An array's length is between its header and its items. */
	layout->array_items = layout->header_bytes + sizeof(uint32_t);
	if (version < FIRST_WITH_PACKED_ARRAYS)
		layout->array_items += layout->array_items % sizeof(uint64_t);
	layout->name = jvm_field_offset(jvm, "Thread", "name");
	layout->park_blocker = jvm_field_offset(jvm, "Thread", "parkBlocker");
	layout->string_bytes = jvm_field_offset(jvm, "String", "value");
	layout->string_coder = jvm_field_offset(jvm, "String", "coder");
}

void java_threads_describe(struct jvm jvm, uint64_t version, struct java_threads_layout *ret)
{
	*ret = (struct java_threads_layout){
		.list = jvm_value(&jvm, jvm_either(&jvm, "ThreadsSMRSupport::_java_thread_list",
						   "Threads::_thread_list")),
		.list_length = optional(&jvm, "ThreadsList::_length"),
		.list_items = optional(&jvm, "ThreadsList::_threads"),
		.next = optional(&jvm, "JavaThread::_next"),
		.object = jvm_value(&jvm, "JavaThread::_threadObj"),
		.os_thread = jvm_value(
			&jvm, jvm_either(&jvm, "Thread::_osthread", "JavaThread::_osthread")),
		.tid = jvm_value(&jvm, "OSThread::_thread_id"),
		.stack_end = jvm_value(&jvm, "JavaThread::_stack_base"),
		.stack_bytes = jvm_value(&jvm, "JavaThread::_stack_size"),
		.pending_monitor =
			jvm_value(&jvm, jvm_either(&jvm, "JavaThread::_current_pending_monitor",
						   "Thread::_current_pending_monitor")),
		.owner_id = optional(&jvm, "JavaThread::_monitor_owner_id"),
		.lock_stack = optional(&jvm, "JavaThread::_lock_stack") +
			      optional(&jvm, "LockStack::_base[0]"),
		.lock_stack_top = optional(&jvm, "JavaThread::_lock_stack") +
				  optional(&jvm, "LockStack::_top"),
		.monitor_owner = jvm_value(&jvm, "ObjectMonitor::_owner"),
		.monitor_object = jvm_value(&jvm, "ObjectMonitor::_object"),
	};
	describe_heap(&jvm, version, ret);
	if (jvm.missing || !ret->name || !ret->park_blocker || !ret->string_bytes ||
	    !ret->string_coder)
		ret->list = 0;
}

struct reader {
	const struct memory *memory;
	const struct java_threads_layout *layout;
};

static uint64_t word_at(const struct reader *reader, uint64_t address)
{
	return memory_number(reader->memory, address, sizeof(uint64_t));
}

static uint32_t int_at(const struct reader *reader, uint64_t address)
{
	return memory_number(reader->memory, address, sizeof(uint32_t));
}

/* Generational ZGC keeps an address just above the one bit that is set among bits 12 to 15. */
static uint64_t wide_reference_at(const struct reader *reader, uint64_t address)
{
	uint64_t word = word_at(reader, address);

	return reader->layout->has_shifted_references ?
		       word >> (13 + __builtin_ctzll(word >> 12 | 8)) :
		       word;
}

/* Returns 0 for null, and for the field of no object. */
static uint64_t reference_in(const struct reader *reader, uint64_t object, uint32_t offset)
{
	const struct java_threads_layout *layout = reader->layout;

	if (!object || !layout->has_narrow_references)
		return object ? wide_reference_at(reader, object + offset) : 0;

	uint64_t narrow = int_at(reader, object + offset);

	return narrow ? layout->narrow_base + (narrow << layout->narrow_shift) : 0;
}

static uint64_t handle_at(const struct reader *reader, uint64_t address)
{
	return wide_reference_at(reader,
				 reader->layout->has_handles ? word_at(reader, address) : address);
}

static void read_name(const struct reader *reader, uint64_t object, struct runtime_thread *ret)
{
	const struct java_threads_layout *layout = reader->layout;
	uint64_t string = reference_in(reader, object, layout->name);
	uint64_t array = reference_in(reader, string, layout->string_bytes);
	gunichar2 units[sizeof(ret->name)];

	if (!array)
		return;

	size_t n_bytes = reader->memory->read(
		reader->memory->context, array + layout->array_items, units,
		MIN(int_at(reader, array + layout->header_bytes), sizeof(units)));
	bool is_wide =
		memory_number(reader->memory, string + layout->string_coder, 1) == CODER_UTF16;
	g_autoptr(GString) name = g_string_new(NULL);

	if (is_wide) {
		g_autofree char *text = g_utf16_to_utf8(units, n_bytes / 2, NULL, NULL, NULL);

		g_string_append(name, text ?: "");
	}
	for (size_t i = 0; !is_wide && i < n_bytes; i++)
		g_string_append_unichar(name, ((uint8_t *)units)[i]);

	/* A cut may fall inside a character. */
	const char *end;

	g_utf8_validate(name->str, MIN(name->len, sizeof(ret->name) - 1), &end);
	g_strlcpy(ret->name, name->str, end - name->str + 1);
}

/* One JavaThread. */
struct thread {
	uint64_t address, object;
	uint32_t tid;
	bool has_owner_marks; /* the next three have been read */
	uint64_t owner_id, stack_end, stack_bytes;
};

static GArray *find_threads(const struct reader *reader)
{
	const struct java_threads_layout *layout = reader->layout;
	GArray *threads = g_array_new(false, false, sizeof(struct thread));
	uint64_t head = layout->list ? word_at(reader, layout->list) : 0, address = head;
	uint64_t items = word_at(reader, head + layout->list_items);
	uint32_t count = layout->next ? UINT32_MAX : int_at(reader, head + layout->list_length);

	for (uint32_t i = 0; address && i < MIN(count, RUNTIME_MAX_THREADS); i++) {
		if (!layout->next)
			address = word_at(reader, items + i * sizeof(uint64_t));

		struct thread thread = {
			address,
			handle_at(reader, address + layout->object),
			.tid = int_at(reader,
				      word_at(reader, address + layout->os_thread) + layout->tid),
		};

		g_array_append_val(threads, thread);
		if (layout->next)
			address = word_at(reader, address + layout->next);
	}
	return threads;
}

static bool has_in_lock_stack(const struct reader *reader, const struct thread *thread,
			      uint64_t object)
{
	const struct java_threads_layout *layout = reader->layout;
	uint64_t top = MIN(int_at(reader, thread->address + layout->lock_stack_top),
			   layout->lock_stack + MAX_LOCK_STACK * sizeof(uint64_t));

	for (uint64_t at = layout->lock_stack; at < top; at += sizeof(uint64_t))
		if (word_at(reader, thread->address + at) == object)
			return true;
	return false;
}

/* A monitor's owner is a thread's id from 24 on, and before that its address or one in its stack.
 */
static bool owns(const struct reader *reader, struct thread *thread, uint64_t owner,
		 uint64_t object)
{
	const struct java_threads_layout *layout = reader->layout;

	if (owner == ANONYMOUS_OWNER)
		return object && layout->lock_stack && has_in_lock_stack(reader, thread, object);
	if (!thread->has_owner_marks) {
		thread->has_owner_marks = true;
		thread->owner_id = word_at(reader, thread->address + layout->owner_id);
		thread->stack_end = word_at(reader, thread->address + layout->stack_end);
		thread->stack_bytes = word_at(reader, thread->address + layout->stack_bytes);
	}
	if (layout->owner_id)
		return owner == thread->owner_id;
	return owner == thread->address || thread->stack_end - owner - 1 < thread->stack_bytes;
}

static uint32_t find_monitor_owner(const struct reader *reader, GArray *threads, uint64_t monitor)
{
	uint64_t owner = word_at(reader, monitor + reader->layout->monitor_owner);
	uint64_t object = handle_at(reader, monitor + reader->layout->monitor_object);

	for (guint i = 0; owner && i < threads->len; i++)
		if (owns(reader, &g_array_index(threads, struct thread, i), owner, object))
			return g_array_index(threads, struct thread, i).tid;
	return 0;
}

/*
 * A thread that waits for a lock of java.util.concurrent is parked on an object whose first field
 * is the owner. Other blockers have something else there, so only the stack can confirm this.
 */
static uint32_t find_blocker_owner(const struct reader *reader, const GArray *threads,
				   uint64_t object)
{
	const struct java_threads_layout *layout = reader->layout;
	uint32_t padding =
		layout->has_narrow_references ? 0 : layout->header_bytes % sizeof(uint64_t);
	uint64_t blocker = reference_in(reader, object, layout->park_blocker);
	uint64_t owner = reference_in(reader, blocker, layout->header_bytes + padding);

	for (guint i = 0; owner && i < threads->len; i++)
		if (g_array_index(threads, struct thread, i).object == owner)
			return g_array_index(threads, struct thread, i).tid;
	return 0;
}

void java_threads_list(const struct memory *memory, const struct java_threads_layout *layout,
		       GArray *ret)
{
	struct reader reader = { memory, layout };
	g_autoptr(GArray) threads = find_threads(&reader);
	/* Finding a monitor's owner can take a read from each thread, so few are looked for. */
	g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < threads->len; i++) {
		const struct thread *thread = &g_array_index(threads, struct thread, i);
		uint64_t monitor = word_at(&reader, thread->address + layout->pending_monitor);
		gpointer key = GSIZE_TO_POINTER(monitor);
		struct runtime_thread found = { .tid = thread->tid };

		if (monitor && !g_hash_table_contains(owners, key) &&
		    g_hash_table_size(owners) < MAX_MONITORS)
			g_hash_table_insert(
				owners, key,
				GUINT_TO_POINTER(find_monitor_owner(&reader, threads, monitor)));
		found.lock_owner_tid = monitor ?
					       GPOINTER_TO_UINT(g_hash_table_lookup(owners, key)) :
					       find_blocker_owner(&reader, threads, thread->object);
		read_name(&reader, thread->object, &found);
		g_array_append_val(ret, found);
	}
}
