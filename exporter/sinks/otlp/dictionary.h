/*
 * The dictionary of an OTLP request, whose tables the samples refer to by index. Each function adds
 * an entry unless there is an equal one, and returns its index. Index 0 is always the empty entry.
 */
#pragma once

#include "exporter/model/stack.h"
#include "exporter/model/trace_ids.h"

struct otlp_dictionary;

struct otlp_dictionary *otlp_dictionary_new(void);
void otlp_dictionary_free(struct otlp_dictionary *dictionary);
DEFINE_AUTO(struct otlp_dictionary, otlp_dictionary_free)

/* The message ProfilesDictionary, as it stands. */
const GString *otlp_dictionary_bytes(const struct otlp_dictionary *dictionary);

uint32_t otlp_string(struct otlp_dictionary *dictionary, const char *text);
uint32_t otlp_attribute(struct otlp_dictionary *dictionary, const char *key, const char *text);
uint32_t otlp_number_attribute(struct otlp_dictionary *dictionary, const char *key, int64_t number);
uint32_t otlp_link(struct otlp_dictionary *dictionary, const struct trace_ids *ids);
/* The stack must outlive the dictionary. */
uint32_t otlp_stack(struct otlp_dictionary *dictionary, const struct stack *stack);

/* Writes an AnyValue that holds a text. */
void otlp_put_text_value(GString *out, unsigned int field, const char *text);
