/* The ways of writing a profile. */
#pragma once

#include "exporter/profile/answer.h"

struct profile_format {
	const char *name;
	const char *content_type;
	enum detail detail; /* all that it can show */
	GBytes *(*write)(const struct profile_answer *answer);
};

extern const struct profile_format pprof_format, folded_format, top_format, svg_format, json_format;
