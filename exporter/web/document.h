/*
 * A strict reader of a YAML file. The document keeps its first error, with the line and the key. A
 * faulty value reads as absent, so the caller carries on and checks `result` once, at the end.
 */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>
#include <yaml.h>

struct document {
	const char *path;
	GHashTable *files; /* a file set, which gets this file and those that it names */
	struct error *err;
	int result;
	yaml_document_t yaml;
};

struct node {
	struct document *document;
	const char *key; /* for an item of a list, the list's */
	size_t line;
	yaml_node_t *value; /* NULL if it is absent, null or "" */
};

struct choice {
	const char *name;
	int number;
	const char *text;
};

/* Takes a document with its first three members set, and returns the root. */
struct node document_open(struct document *document);
void document_close(struct document *document);

void node_refuse(struct node node, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Both return the number of entries. `keys` ends with NULL; with no `keys`, any is allowed. */
size_t node_as_mapping(struct node node, const char *const *keys);
size_t node_as_list(struct node node);
struct node node_entry(struct node node, size_t index);
struct node node_get(struct node mapping, const char *key);

/* These return NULL for what is absent. `choices` ends with an entry that has no name. */
const char *node_as_text(struct node node);
const struct choice *node_as_choice(struct node node, const struct choice *choices);
/* The contents of the file that it names. A relative path starts at the document's folder. */
GBytes *node_as_file(struct node node);

bool node_as_switch(struct node node, bool if_absent);
