/* Posts one request to an OTLP receiver over HTTP, and says what the protocol makes of the reply.
 */
#pragma once

#include "exporter/config/config.h"

#define OTLP_PATH "/v1development/profiles"

enum otlp_outcome {
	OTLP_ACCEPTED,
	OTLP_RETRY,
	OTLP_TOO_LARGE,
	OTLP_REFUSED, /* it must not be tried again */
};

struct otlp_result {
	enum otlp_outcome outcome;
	int64_t retry_after_ns; /* or 0 */
	uint64_t rejected_profiles;
	struct error problem; /* has an empty message if there is none */
};

struct otlp_client;

/* Reads the flags --export.otlp.*, and opens no connection yet. */
int otlp_client_new(const struct config *config, struct otlp_client **ret, struct error *err);
void otlp_client_free(struct otlp_client *client);
DEFINE_AUTO(struct otlp_client, otlp_client_free)

/* Blocks for up to --export.otlp.timeout. */
struct otlp_result otlp_client_post(struct otlp_client *client, const GString *request);
/* Safe from any thread. No request goes on much beyond this time on the monotonic clock. */
void otlp_client_set_deadline(struct otlp_client *client, int64_t deadline_ns);
