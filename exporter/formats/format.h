/* The output formats of a profile. */
#pragma once

#include <cpulens/collector.h>

#include "exporter/formats/notes.h"
#include "exporter/query/request.h"

/* The largest reply, before any compression. */
#define FORMAT_MAX_BYTES (64 << 20)

struct profile_format {
	const char *name;
	const char *content_type;
	enum detail detail;    /* all that it can show */
	bool shows_ratio;      /* see `ratio_type` */
	bool shows_self;       /* so invert= must not turn its stacks around */
	const char *extension; /* optional: of the file that a reply is saved as */
	/* Returns NULL rather than pass FORMAT_MAX_BYTES. */
	GBytes *(*write)(const struct profile_answer *answer);
};

extern const struct profile_format pprof_format, folded_format, top_format, svg_format, json_format;

/*
 * Finds the format that a request names, and sets the request's detail to what that format can
 * show. Fails with -EINVAL.
 */
int profile_format_choose(struct profile_request *request, const struct profile_format **ret,
			  struct error *err);

/* Fails with -EINVAL for a profile that is too large in this format. */
int profile_format_write(const struct profile_format *format, const struct profile_answer *answer,
			 GBytes **ret, struct error *err);
