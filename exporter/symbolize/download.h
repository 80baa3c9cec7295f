/* A worker whose one job is to fetch a debug file. It uses the network, so it parses no files. */
#pragma once

#include "exporter/worker/message.h"

#define DOWNLOAD_MAX_BYTES (1 << 30)
#define DOWNLOAD_MAX_SECONDS 120

/*
 * Answers MESSAGE_DOWNLOAD with MESSAGE_FILES, which holds the file unless no server has it, or
 * with MESSAGE_FAILED. The file has no name left on disk. A hangup ends it within about a second.
 */
void download_serve(const struct channel *channel, const struct message *job);
