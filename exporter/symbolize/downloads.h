/*
 * The daemon's cache of debug files from debuginfod. One download runs at a time, in a process of
 * its own. A caller waits only briefly, and the download then continues in the background.
 */
#pragma once

#include "exporter/worker/message.h"

struct downloads;

/* Borrows its arguments. With no URLs it never finds anything. */
struct downloads *downloads_new(const char *program, const char *urls, int cancel_fd);
void downloads_free(struct downloads *downloads);

/* Adds the file to `answer` if it is cached, or arrives within 2 s. */
void downloads_find(struct downloads *downloads, const char *build_id, struct message *answer);

/* Changes when a background download ends, so a file that was missing may now be found. */
uint32_t downloads_epoch(struct downloads *downloads);
