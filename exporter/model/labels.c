#include "exporter/model/labels.h"

#include <stdlib.h>
#include <string.h>

const struct label_key label_keys[] = {
	{ .name = LABEL_CGROUP, .is_coarse = true },
	{ .name = LABEL_COMM, .is_coarse = true },
	{ .name = LABEL_THREAD },
	{ .name = LABEL_REASON, .is_coarse = true, .when_absent = "running" },
	{ .name = LABEL_PID, .is_number = true },
	{ .name = LABEL_TID, .is_number = true },
	{ .name = LABEL_IDLE, .when_absent = "false" },
	{ .name = LABEL_DETAIL, .when_absent = "[none]" },
	{ .name = LABEL_CAUSE_CGROUP, .is_coarse = true },
	{ .name = LABEL_CAUSE_COMM, .is_coarse = true },
	{ .name = LABEL_NAMESPACE, .is_coarse = true, .when_absent = "[none]" },
	{ .name = LABEL_POD, .is_coarse = true, .when_absent = "[none]" },
	{ .name = LABEL_CONTAINER, .is_coarse = true, .when_absent = "[none]" },
	{ .name = LABEL_CAUSE_NAMESPACE, .is_coarse = true, .when_absent = "[none]" },
	{ .name = LABEL_CAUSE_POD, .is_coarse = true, .when_absent = "[none]" },
	{ .name = LABEL_CAUSE_CONTAINER, .is_coarse = true, .when_absent = "[none]" },
	{ .name = LABEL_TRACE_ID, .when_absent = "[none]" },
	{ .name = LABEL_SPAN_ID, .when_absent = "[none]" },
	{ .name = LABEL_AGE, .is_coarse = true, .when_absent = "[none]" },
	{},
};

/* Each thread's labels are built in each window, and most keys differ in their first letter. */
static inline bool is_same_key(const char *a, const char *b)
{
	return a == b || (a[0] == b[0] && strcmp(a, b) == 0);
}

/* The entry of a known key, or else the table's last. */
static const struct label_key *key_entry(const char *name)
{
	const struct label_key *key = label_keys;

	while (key->name && !is_same_key(key->name, name))
		key++;
	return key;
}

const struct label_key *label_key_find(const char *name)
{
	const struct label_key *key = key_entry(name);

	return key->name ? key : NULL;
}

const char *label_own_key(const char *name)
{
	const size_t length = strlen(LABEL_OWN_PREFIX);

	return g_str_has_prefix(name, LABEL_OWN_PREFIX) && name[length] ? name + length : NULL;
}

static ptrdiff_t compare_keys(const char *a, const char *b)
{
	return key_entry(a) - key_entry(b) ?: strcmp(a, b);
}

/* An insertion sort, since labels mostly come in order. Returns how many there are now. */
static size_t insert(struct label *sorted, size_t count, struct label label)
{
	size_t at = count;
	ptrdiff_t order = -1;

	while (at > 0 && (order = compare_keys(sorted[at - 1].key, label.key)) > 0)
		at--;
	if (order == 0)
		return count;
	memmove(&sorted[at + 1], &sorted[at], (count - at) * sizeof(*sorted));
	sorted[at] = label;
	return count + 1;
}

struct labels *labels_new(const struct label *items, size_t count)
{
	struct label sorted[LABELS_MAX];
	size_t n_sorted = 0, size = sizeof(struct labels);

	for (size_t i = 0; i < count && n_sorted < LABELS_MAX; i++)
		if (items[i].value && items[i].value[0])
			n_sorted = insert(sorted, n_sorted, items[i]);
	for (size_t i = 0; i < n_sorted; i++)
		size += sizeof(*sorted) + text_size(sorted[i].key) + text_size(sorted[i].value);

	struct labels *labels = g_atomic_rc_box_alloc0(size);
	char *cursor = (char *)&labels->items[n_sorted];

	labels->count = n_sorted;
	for (size_t i = 0; i < n_sorted; i++) {
		labels->items[i].key = text_put(&cursor, sorted[i].key, &labels->hash);
		labels->items[i].value = text_put(&cursor, sorted[i].value, &labels->hash);
	}
	return labels;
}

struct labels *labels_with(const struct labels *labels, const struct label *changes, size_t count)
{
	struct label items[2 * LABELS_MAX];
	size_t n_items = count;

	memcpy(items, changes, count * sizeof(*items));
	for (uint32_t i = 0; i < labels->count; i++) {
		size_t j = 0;

		while (j < count && !is_same_key(changes[j].key, labels->items[i].key))
			j++;
		if (j == count)
			items[n_items++] = labels->items[i];
	}
	return labels_new(items, n_items);
}

struct labels *labels_ref(struct labels *labels)
{
	return g_atomic_rc_box_acquire(labels);
}

void labels_unref(struct labels *labels)
{
	if (labels)
		g_atomic_rc_box_release(labels);
}

guint labels_hash(gconstpointer labels)
{
	return ((const struct labels *)labels)->hash;
}

gboolean labels_equal(gconstpointer a, gconstpointer b)
{
	const struct labels *x = a, *y = b;

	if (x == y)
		return true;
	if (x->hash != y->hash || x->count != y->count)
		return false;
	for (uint32_t i = 0; i < x->count; i++)
		if (!g_str_equal(x->items[i].key, y->items[i].key) ||
		    !g_str_equal(x->items[i].value, y->items[i].value))
			return false;
	return true;
}

const char *labels_get(const struct labels *labels, const char *key)
{
	for (uint32_t i = 0; i < labels->count; i++)
		if (is_same_key(labels->items[i].key, key))
			return labels->items[i].value;
	return "";
}

uint32_t labels_get_number(const struct labels *labels, const char *key)
{
	return strtoul(labels_get(labels, key), NULL, 10);
}

struct label_number label_number(uint32_t number)
{
	struct label_number spelled = {};

	if (number)
		g_snprintf(spelled.text, sizeof(spelled.text), "%u", number);
	return spelled;
}
