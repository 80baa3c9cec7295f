/*
 * Gives ids to all that a block's windows refer to, and writes each new entry to its table. Two
 * things get one id only if their content is the same: no hash stands in for it.
 */
#pragma once

#include "exporter/model/sample.h"
#include "exporter/sinks/store/database.h"

struct dictionary_writer;

struct dictionary_writer *dictionary_writer_new(struct database *database);
void dictionary_writer_free(struct dictionary_writer *writer);

/* Frames and labels are remembered by their addresses, so they must live until the next save. */
uint32_t dictionary_string_id(struct dictionary_writer *writer, const char *text);
/* `type` is as in a sample. */
uint32_t dictionary_labels_id(struct dictionary_writer *writer, const char *type,
			      const struct labels *labels);
/* The node at which the stack ends. */
uint32_t dictionary_stack_id(struct dictionary_writer *writer, const struct stack *stack);
uint32_t dictionary_series_id(struct dictionary_writer *writer, const struct sample *sample);

/* Writes the entries that are not yet in the database. */
void dictionary_writer_save(struct dictionary_writer *writer);

/* Whether it has taken all the memory that it may. It still takes one more window. */
bool dictionary_writer_is_full(const struct dictionary_writer *writer);
/* The same for labels that need not last until the next save. */
uint32_t dictionary_series_id_of(struct dictionary_writer *writer, const char *type,
				 const struct labels *labels, const struct stack *stack);
