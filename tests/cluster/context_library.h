#pragma once

#include <stdint.h>

#ifndef SCRATCH_BYTES
#define SCRATCH_BYTES 41
#endif

/* As OpenTelemetry's OTEP 4947 lays it out. */
struct context_record {
	uint8_t trace_id[16], span_id[8];
	uint8_t valid, trace_flags;
	uint16_t attributes_bytes;
};

void context_attach(struct context_record *record);
