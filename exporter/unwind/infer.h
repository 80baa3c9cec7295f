/* Rules for code that has no call frame information, from its instructions. */
#pragma once

#include "exporter/unwind/instruction.h"
#include "exporter/unwind/rows.h"

struct inference;

/* Borrows both. */
struct inference *inference_new(const struct image *image, struct rows *rows);
void inference_free(struct inference *in);
DEFINE_AUTO(struct inference, inference_free)

/* Adds rows for all of `code`. What cannot be worked out has no rule. */
void inference_add_rows(struct inference *in, struct reader code);
