/* How far the windows have been pushed. A file in --storage.path keeps that across restarts. */
#pragma once

#include <cpulens/collector.h>
#include <stdbool.h>

#define OTLP_POSITION_FILE "otlp.json"

struct otlp_position {
	int64_t start_ns;   /* the next window begins here, or later */
	uint32_t n_samples; /* of the window that begins just here, so many have gone already */
	uint64_t n_pending; /* the windows that have ended and are not done */
};

/* Returns false if the text is no position. */
bool otlp_position_parse(const char *text, struct otlp_position *ret);
/* Atomically. */
int otlp_position_save(const char *path, const struct otlp_position *position, struct error *err);
