#include "exporter/runtimes/java/java_fields.h"

#include <string.h>

#define MAX_FLAGS 2048
#define MAX_NAME_BYTES 32
#define MAX_FIELDS_BYTES 2048

static bool has_text(const struct jvm *jvm, uint64_t address, const char *text, size_t size_bytes)
{
	char found[MAX_NAME_BYTES];

	return size_bytes <= sizeof(found) &&
	       jvm->memory->read(jvm->memory->context, address, found, size_bytes) == size_bytes &&
	       memcmp(found, text, size_bytes) == 0;
}

static uint64_t pointer_at(const struct jvm *jvm, uint64_t address)
{
	return memory_number(jvm->memory, address, sizeof(uint64_t));
}

bool jvm_flag(struct jvm *jvm, const char *name, bool fallback)
{
	uint64_t flag = jvm_read(jvm, 0, "JVMFlag::flags"), stride = jvm_value(jvm, "JVMFlag");
	uint64_t n_flags = pointer_at(jvm, jvm_value(jvm, "JVMFlag::numFlags"));
	uint64_t name_at = jvm_value(jvm, "JVMFlag::_name");
	uint64_t value_at = jvm_value(jvm, "JVMFlag::_addr");

	for (uint64_t i = 0; i < MIN(n_flags, MAX_FLAGS); i++, flag += stride)
		if (has_text(jvm, pointer_at(jvm, flag + name_at), name, strlen(name) + 1))
			return memory_number(jvm->memory, pointer_at(jvm, flag + value_at), 1);
	return fallback;
}

/* A class's table of fields. */
struct fields {
	struct jvm *jvm;
	uint64_t pool;
	uint8_t bytes[MAX_FIELDS_BYTES];
	size_t n_bytes, at;
};

static bool is_named(const struct fields *fields, uint32_t pool_index, const char *name)
{
	struct jvm *jvm = fields->jvm;
	uint64_t symbol = pointer_at(jvm, fields->pool + jvm_value(jvm, "ConstantPool") +
						  pool_index * sizeof(uint64_t));

	return jvm_read(jvm, symbol, "Symbol::_length") == strlen(name) &&
	       has_text(jvm, symbol + jvm_value(jvm, "Symbol::_body"), name, strlen(name));
}

/* Before 21, each field is six short numbers. The last two are its offset, above a tag. */
static uint32_t find_in_array(const struct fields *fields, const char *name)
{
	struct {
		uint16_t flags, name, signature, initial_value;
		uint32_t place;
	} field;

	for (size_t at = 0; at + sizeof(field) <= fields->n_bytes; at += sizeof(field)) {
		memcpy(&field, fields->bytes + at, sizeof(field));
		if (is_named(fields, field.name, name))
			return field.place >> 2;
	}
	return 0;
}

/* HotSpot's UNSIGNED5, in the form that avoids the byte 0. */
static uint32_t next_number(struct fields *fields)
{
	uint32_t sum = 0;

	for (int i = 0; i < 5 && fields->at < fields->n_bytes; i++) {
		uint32_t byte = fields->bytes[fields->at++];

		sum += (byte - 1) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

/* After two counts, each field is five numbers, and one more for each of three flags. */
static uint32_t find_in_stream(struct fields *fields, const char *name)
{
	static const uint32_t flags_with_numbers = 1 << 0 | 1 << 2 | 1 << 4;
	uint32_t n_fields = next_number(fields);

	next_number(fields);
	for (uint32_t i = 0; i < n_fields && fields->at < fields->n_bytes; i++) {
		enum {
			NAME,
			SIGNATURE,
			OFFSET,
			ACCESS,
			FLAGS,
			NUMBERS
		};
		uint32_t field[NUMBERS];

		for (int j = 0; j < NUMBERS; j++)
			field[j] = next_number(fields);
		if (is_named(fields, field[NAME], name))
			return field[OFFSET];
		for (int j = __builtin_popcount(field[FLAGS] & flags_with_numbers); j > 0; j--)
			next_number(fields);
	}
	return 0;
}

uint32_t jvm_field_offset(struct jvm *jvm, const char *class_name, const char *field_name)
{
	g_autofree char *newer = g_strdup_printf(
		"vmClasses::_klasses[static_cast<int>(vmClassID::%s_klass_knum)]", class_name);
	g_autofree char *older = g_strdup_printf(
		"SystemDictionary::_well_known_klasses[SystemDictionary::%s_klass_knum]",
		class_name);
	const struct vm_entry *variable =
		vm_structs_find(jvm->structs, jvm_either(jvm, newer, older));

	if (!variable)
		return 0;

	uint64_t class = pointer_at(jvm, variable->value);
	bool is_stream = jvm_has(jvm, "InstanceKlass::_fieldinfo_stream");
	uint64_t array =
		jvm_read(jvm, class,
			 is_stream ? "InstanceKlass::_fieldinfo_stream" : "InstanceKlass::_fields");
	uint64_t n_bytes =
		memory_number(jvm->memory, array, sizeof(uint32_t)) * (is_stream ? 1 : 2);
	struct fields fields = { jvm, .pool = jvm_read(jvm, class, "InstanceKlass::_constants") };

	fields.n_bytes = jvm->memory->read(jvm->memory->context, array + sizeof(uint32_t),
					   fields.bytes, MIN(n_bytes, sizeof(fields.bytes)));
	return is_stream ? find_in_stream(&fields, field_name) : find_in_array(&fields, field_name);
}
