#include "exporter/metrics/snapshot.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "exporter/base/bytes.h"
#include "exporter/cgroups/label.h"

#define BLOCK_BYTES (16 << 10)

struct metric_sink {
	struct snapshot *snapshot;
	enum snapshot_purpose purpose;
	GString *labels; /* of the series that is being added */
	char *room;	 /* what is left of the last block */
	size_t room_bytes, total_bytes;
	struct error fault;
};

guint series_key_hash(gconstpointer key)
{
	return ((const struct series_key *)key)->hash;
}

gboolean series_key_equal(gconstpointer a, gconstpointer b)
{
	const struct series_key *x = a, *y = b;

	return x->family == y->family && x->labels_bytes == y->labels_bytes &&
	       memcmp(x->labels, y->labels, x->labels_bytes) == 0;
}

struct metric_sink *sink_new(const struct metric_family *families, enum snapshot_purpose purpose)
{
	struct snapshot *snapshot = g_atomic_rc_box_new0(struct snapshot);
	struct metric_sink *sink = g_new0(struct metric_sink, 1);

	snapshot->families = families;
	while (families[snapshot->n_families].name)
		snapshot->n_families++;
	snapshot->series = g_new(GPtrArray *, snapshot->n_families);
	for (unsigned int i = 0; i < snapshot->n_families; i++)
		snapshot->series[i] = g_ptr_array_new();
	snapshot->index = g_hash_table_new(series_key_hash, series_key_equal);
	snapshot->blocks = g_ptr_array_new_with_free_func(g_free);

	sink->snapshot = snapshot;
	sink->purpose = purpose;
	sink->labels = g_string_new(NULL);
	return sink;
}

struct snapshot *sink_finish(struct metric_sink *sink, struct error *ret_fault)
{
	struct snapshot *snapshot = sink->snapshot;

	*ret_fault = sink->fault;
	g_string_free(sink->labels, TRUE);
	g_free(sink);
	return snapshot;
}

struct snapshot *snapshot_ref(struct snapshot *snapshot)
{
	return g_atomic_rc_box_acquire(snapshot);
}

static void snapshot_clear(void *data)
{
	struct snapshot *snapshot = data;

	for (unsigned int i = 0; i < snapshot->n_families; i++)
		g_ptr_array_unref(snapshot->series[i]);
	g_free(snapshot->series);
	g_hash_table_unref(snapshot->index);
	g_ptr_array_unref(snapshot->blocks);
}

void snapshot_unref(struct snapshot *snapshot)
{
	if (snapshot)
		g_atomic_rc_box_release_full(snapshot, snapshot_clear);
}

/* Copies data into memory that lives as long as the snapshot. */
static void *keep(struct metric_sink *sink, const void *data, size_t size_bytes)
{
	size_t taken = (size_bytes / sizeof(double) + 1) * sizeof(double);

	if (taken > sink->room_bytes) {
		sink->room_bytes = MAX(taken, BLOCK_BYTES);
		sink->room = g_malloc(sink->room_bytes);
		sink->total_bytes += sink->room_bytes;
		g_ptr_array_add(sink->snapshot->blocks, sink->room);
	}
	sink->room += taken;
	sink->room_bytes -= taken;
	return memcpy(sink->room - taken, data, size_bytes);
}

static const char *keep_text(struct metric_sink *sink, const char *text)
{
	if (!text)
		return NULL;

	g_autofree char *mended =
		g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);

	return keep(sink, mended ?: text, strlen(mended ?: text) + 1);
}

static const struct profile_link *keep_link(struct metric_sink *sink,
					    const struct profile_link *link)
{
	struct profile_link *copy = keep(sink, link, sizeof(*link));
	g_autofree char *cgroup = link->cgroup ? cgroup_label_from_text(link->cgroup) : NULL;

	copy->type = keep_text(sink, link->type);
	copy->cgroup = keep_text(sink, cgroup);
	copy->reason = keep_text(sink, link->reason);
	return copy;
}

/* Makes a key whose labels are the sink's, until the next call. Fails if a label is missing. */
static bool make_key(struct metric_sink *sink, unsigned int family, const char *const *labels,
		     struct series_key *ret)
{
	*ret = (struct series_key){ .family = &sink->snapshot->families[family],
				    .hash = family << 8 };
	sink->labels->len = 0;

	for (unsigned int i = 0; ret->family->labels[i]; i++) {
		const char *end;

		if (!labels || !labels[i])
			return false;
		if (g_utf8_validate(labels[i], -1, &end)) {
			bytes_append(sink->labels, labels[i], end - labels[i] + 1);
		} else {
			g_autofree char *mended = g_utf8_make_valid(labels[i], -1);

			bytes_append(sink->labels, mended, strlen(mended) + 1);
		}
	}
	ret->labels = sink->labels->str;
	ret->labels_bytes = sink->labels->len;
	for (uint32_t i = 0; i < ret->labels_bytes; i++) /* FNV-1a */
		ret->hash = (ret->hash ^ (guchar)ret->labels[i]) * 16777619;
	return true;
}

/* Returns why the series cannot be exposed, or NULL after giving it its key. */
static const char *admit(struct metric_sink *sink, unsigned int family, const char *const *labels,
			 struct series *series)
{
	enum metric_type type = sink->snapshot->families[family].type;

	if ((type == METRIC_HISTOGRAM) != (series->histogram != NULL))
		return "it is not of the family's type";
	if (type != METRIC_GAUGE && (isnan(series->value) || series->value < 0))
		return "its value is negative or not a number";
	if (series->link && !series->link->type)
		return "its link has no type";
	if (g_hash_table_size(sink->snapshot->index) == SNAPSHOT_MAX_SERIES ||
	    sink->total_bytes > SNAPSHOT_MAX_BYTES)
		return "a collector is limited to " G_STRINGIFY(
			SNAPSHOT_MAX_SERIES) " series and 64MB";
	if (!make_key(sink, family, labels, &series->key))
		return "a label is NULL";
	if (g_hash_table_contains(sink->snapshot->index, series))
		return "another has the same labels";
	return NULL;
}

static void add(struct metric_sink *sink, unsigned int family, const char *const *labels,
		struct series *series)
{
	struct snapshot *snapshot = sink->snapshot;
	bool reading = sink->purpose == SNAPSHOT_READING;

	if (family >= snapshot->n_families) {
		if (!*sink->fault.message)
			error_set(&sink->fault, -EINVAL, "dropped a series: there is no family %u",
				  family);
		return;
	}
	if (!metric_wanted(sink, family) || (reading && !series->link))
		return;

	const char *fault = admit(sink, family, labels, series);

	if (fault) {
		if (!*sink->fault.message)
			error_set(&sink->fault, -EINVAL, "dropped a series of %s: %s",
				  snapshot->families[family].name, fault);
		return;
	}

	series->key.labels = keep(sink, series->key.labels, series->key.labels_bytes);
	series->link = reading ? keep_link(sink, series->link) : NULL;
	if (series->histogram)
		series->histogram =
			reading ? NULL : keep(sink, series->histogram, sizeof(*series->histogram));
	series = keep(sink, series, sizeof(*series));
	g_hash_table_add(snapshot->index, series);
	g_ptr_array_add(snapshot->series[family], series);
}

bool metric_wanted(const struct metric_sink *sink, unsigned int family)
{
	if (family >= sink->snapshot->n_families)
		return false;

	const struct metric_family *about = &sink->snapshot->families[family];

	return sink->purpose == SNAPSHOT_SCRAPE || (about->linked && about->type != METRIC_GAUGE);
}

void metric_add(struct metric_sink *sink, unsigned int family, const char *const *labels,
		double value)
{
	add(sink, family, labels, &(struct series){ .value = value });
}

void metric_add_linked(struct metric_sink *sink, unsigned int family, const char *const *labels,
		       double value, const struct profile_link *link)
{
	add(sink, family, labels, &(struct series){ .value = value, .link = link });
}

void metric_add_histogram(struct metric_sink *sink, unsigned int family, const char *const *labels,
			  const struct metric_histogram *histogram, const struct profile_link *link)
{
	struct series series = {
		.value = histogram ? histogram->sum_seconds : 0,
		.histogram = histogram,
		.link = link,
	};

	add(sink, family, labels, &series);
}

void snapshot_set_rates(struct snapshot *reading, const struct snapshot *before, double seconds)
{
	/*
	 * A series that is new has usually counted from zero, but an old one can come into view, as
	 * when a CPU returns. An old one has more seconds than the CPUs have run since.
	 */
	double max_new_value = seconds * g_get_num_processors();

	for (unsigned int i = 0; i < reading->n_families; i++) {
		for (guint j = 0; j < reading->series[i]->len; j++) {
			struct series *series = reading->series[i]->pdata[j];
			const struct series *old = g_hash_table_lookup(before->index, series);

			if (old && series->value >= old->value) {
				series->rate = (series->value - old->value) / seconds;
				series->previous_rate = old->rate;
			} else if (series->value <= max_new_value) {
				series->rate = series->value / seconds;
			}
		}
	}
}
