#include "exporter/sinks/otlp/reply.h"

#include <stdbool.h>

#include "exporter/base/protobuf.h"

#define PROTOBUF_FIXED32 5

/* clang-format off */
enum field {
	RESPONSE_PARTIAL_SUCCESS = 1,
	PARTIAL_REJECTED = 1, PARTIAL_MESSAGE,
	STATUS_MESSAGE = 2,
};
/* clang-format on */

struct value {
	uint64_t number;
	struct otlp_bytes bytes;
};

static bool take_varint(struct otlp_bytes *in, uint64_t *ret)
{
	*ret = 0;
	for (unsigned int shift = 0; in->size_bytes && shift < 64; shift += 7) {
		uint8_t byte = *in->data++;

		in->size_bytes--;
		*ret |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

static bool take_value(struct otlp_bytes *in, unsigned int wire_type, struct value *ret)
{
	uint64_t size_bytes = wire_type == PROTOBUF_FIXED64 ? 8 : 4;

	if (wire_type == PROTOBUF_VARINT)
		return take_varint(in, &ret->number);
	if (wire_type == PROTOBUF_DELIMITED ?
		    !take_varint(in, &size_bytes) :
		    wire_type != PROTOBUF_FIXED64 && wire_type != PROTOBUF_FIXED32)
		return false;
	if (size_bytes > in->size_bytes)
		return false;
	ret->bytes = (struct otlp_bytes){ in->data, size_bytes };
	*in = (struct otlp_bytes){ in->data + size_bytes, in->size_bytes - size_bytes };
	return true;
}

static struct value find_field(struct otlp_bytes in, enum field field)
{
	const struct value none = { .bytes = { "", 0 } };
	struct value found = none;

	for (uint64_t tag; in.size_bytes;) {
		struct value value = none;

		if (!take_varint(&in, &tag) || !take_value(&in, tag & 7, &value))
			return none;
		if (tag >> 3 == field)
			found = value;
	}
	return found;
}

struct otlp_partial_success otlp_parse_success(struct otlp_bytes body)
{
	struct otlp_bytes partial = find_field(body, RESPONSE_PARTIAL_SUCCESS).bytes;
	int64_t rejected = find_field(partial, PARTIAL_REJECTED).number;

	return (struct otlp_partial_success){ MAX(rejected, 0),
					      find_field(partial, PARTIAL_MESSAGE).bytes };
}

struct otlp_bytes otlp_parse_status(struct otlp_bytes body)
{
	return find_field(body, STATUS_MESSAGE).bytes;
}
