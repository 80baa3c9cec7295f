/* Infers unwind rules from the instructions of code that has no call frame information. */
#pragma once

#include "exporter/unwind/instruction.h"
#include "exporter/unwind/rows.h"

struct inference;

/* Borrows both arguments. */
struct inference *inference_new(const struct image *image, struct rows *rows);
void inference_free(struct inference *in);
DEFINE_AUTO(struct inference, inference_free)

/* Adds rows for all of `code`. Where inference fails, the row has no rule. */
void inference_add_rows(struct inference *in, struct reader code);
