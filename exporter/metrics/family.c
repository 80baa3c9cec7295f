#include "exporter/metrics/family.h"

#include <errno.h>
#include <string.h>

#define COUNTER_SUFFIX "_total"

static const struct {
	const char *name;
	const char *suffixes[6]; /* all that OpenMetrics reserves behind the stem */
} types[] = {
	[METRIC_COUNTER] = { "counter", { "", COUNTER_SUFFIX, "_created" } },
	[METRIC_GAUGE] = { "gauge", { "" } },
	[METRIC_HISTOGRAM] = { "histogram", { "", "_bucket", "_sum", "_count", "_created" } },
};

bool family_is_identifier(const char *name)
{
	return *name && !g_ascii_isdigit(*name) &&
	       !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")];
}

const char *family_type_name(const struct metric_family *family)
{
	return types[family->type].name;
}

size_t family_stem_bytes(const struct metric_family *family)
{
	return strlen(family->name) - (family->type == METRIC_COUNTER ? strlen(COUNTER_SUFFIX) : 0);
}

static const char *labels_fault(const struct metric_family *family)
{
	if (family->labels[METRIC_MAX_LABELS])
		return "it has more than " G_STRINGIFY(METRIC_MAX_LABELS) " labels";

	for (const char *const *label = family->labels; *label; label++) {
		if (!family_is_identifier(*label) || g_str_has_prefix(*label, "__"))
			return "a label's name is not valid";
		if (g_strv_contains(label + 1, *label))
			return "two labels have the same name";
		if (family->type == METRIC_HISTOGRAM && strcmp(*label, "le") == 0)
			return "a histogram cannot have the label le";
	}
	return NULL;
}

static const char *family_fault(const struct metric_family *family)
{
	if (family->type >= G_N_ELEMENTS(types))
		return "its type is unknown";
	if (!family_is_identifier(family->name) || family->name[0] == '_')
		return "its name is not valid";
	if ((family->type == METRIC_COUNTER) != g_str_has_suffix(family->name, COUNTER_SUFFIX))
		return "a counter's name, and no other, must end in " COUNTER_SUFFIX;
	if (!family->help || !*family->help || !g_utf8_validate(family->help, -1, NULL))
		return "it needs a help text in UTF-8";
	return labels_fault(family);
}

static bool claim(const struct metric_family *family, GHashTable *taken)
{
	g_autofree char *stem = g_strndup(family->name, family_stem_bytes(family));

	for (const char *const *suffix = types[family->type].suffixes; *suffix; suffix++)
		if (!g_hash_table_add(taken, g_strconcat(stem, *suffix, NULL)))
			return false;
	return true;
}

int family_claim_all(const struct metric_family *families, GHashTable *taken, struct error *err)
{
	for (const struct metric_family *family = families; family->name; family++) {
		const char *fault = family_fault(family);

		if (fault)
			return error_set(err, -EINVAL, "family %s: %s", family->name, fault);
		if (!claim(family, taken))
			return error_set(err, -EEXIST,
					 "family %s: its name clashes with another family's",
					 family->name);
	}
	return 0;
}
