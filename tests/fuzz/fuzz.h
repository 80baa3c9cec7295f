/* What a fuzz target is given. It states its parser's contract with GLib's assertions. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

struct input {
	const uint8_t *bytes;
	size_t size;
	char *text; /* a copy, up to the first NUL; the target may change it */
};

/* Defines a target: FUZZ(name) { ... }. The program finds it by its symbol. */
#define FUZZ(name)                            \
	void fuzz_##name(struct input input); \
	void fuzz_##name(struct input input)

/* This run's own directory. */
const char *scratch_directory(void);

/* Writes a file below it. The path that is returned lasts. */
const char *scratch_write(const char *name, const void *bytes, size_t size);

/* Returns whether `result` is a failure, which must have left a message in `err`. */
bool refused(int result, const struct error *err);
