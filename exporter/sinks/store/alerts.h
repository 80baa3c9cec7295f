/* The alerts that Alertmanager has reported. Each pins a stretch of history. Any thread. */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/window.h"

#define MAX_ALERTS 200

struct alerts;

struct alerts *alerts_new(void);
void alerts_free(struct alerts *alerts);

/*
 * Takes the body of a webhook. If some of its alerts are bad it fails with -EINVAL, and still keeps
 * the others. `oldest_ns` is where the history begins, which decides how early a baseline can lie.
 */
int alerts_receive(struct alerts *alerts, const char *body, size_t size_bytes, int64_t now_ns,
		   int64_t oldest_ns, struct error *err);

/* Copies of those that have started, as `struct alert`, the latest first. */
GArray *alerts_list(struct alerts *alerts, int64_t now_ns);

/* An array of `struct span`. */
GArray *alerts_pins(struct alerts *alerts);

/* Rises with every change that is worth saving. */
uint64_t alerts_revision(struct alerts *alerts);
GBytes *alerts_save(struct alerts *alerts);
/* Adds what alerts_save() wrote. Fails with -EBADMSG, or with -EPROTO for a newer format. */
int alerts_load(struct alerts *alerts, const char *text, int64_t now_ns);
