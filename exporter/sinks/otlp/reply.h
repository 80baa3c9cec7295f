/* Reads the protobuf in a receiver's reply. What is malformed reads as empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct otlp_bytes {
	const char *data;
	size_t size_bytes;
};

/* What the receiver has said of a request that it took. */
struct otlp_partial_success {
	uint64_t rejected_profiles;
	struct otlp_bytes message;
};

/* The results point into `body`. */
struct otlp_partial_success otlp_parse_success(struct otlp_bytes body);
/* The message of a google.rpc.Status. */
struct otlp_bytes otlp_parse_status(struct otlp_bytes body);
