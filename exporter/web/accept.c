#include "exporter/web/accept.h"

#include <glib.h>
#include <string.h>

/* One entry of a list, with the parameters that matter here. Those not given are "". */
struct offer {
	const char *name, *version, *proto, *encoding;
	double quality;
};

static bool same(const char *a, const char *b)
{
	return g_ascii_strcasecmp(a, b) == 0;
}

/* Cuts `entry` up in place. */
static struct offer offer_parse(char *entry)
{
	struct offer offer = { g_strstrip(strsep(&entry, ";")), "", "", "", 1 };

	for (char *value; (value = strsep(&entry, ";"));) {
		const char *name = g_strstrip(strsep(&value, "="));

		if (!value)
			continue;
		g_strstrip(g_strdelimit(value, "\"", ' '));
		if (same(name, "q"))
			offer.quality = g_ascii_strtod(value, NULL);
		else if (same(name, "version"))
			offer.version = value;
		else if (same(name, "proto"))
			offer.proto = value;
		else if (same(name, "encoding"))
			offer.encoding = value;
	}
	return offer;
}

/* Returns the format, or -1. */
static int offer_format(const struct offer *offer)
{
	if (same(offer->name, "application/vnd.google.protobuf") &&
	    same(offer->proto, "io.prometheus.client.MetricFamily") &&
	    same(offer->encoding, "delimited"))
		return EXPOSITION_PROTOBUF;
	if (same(offer->name, "application/openmetrics-text") &&
	    (!*offer->version || same(offer->version, "1.0.0") || same(offer->version, "0.0.1")))
		return EXPOSITION_OPENMETRICS;
	if ((same(offer->name, "text/plain") &&
	     (!*offer->version || same(offer->version, "0.0.4"))) ||
	    same(offer->name, "text/*") || same(offer->name, "*/*"))
		return EXPOSITION_TEXT;
	return -1;
}

enum exposition_format accept_exposition(const char *header)
{
	g_autofree char *copy = g_strdup(header);
	enum exposition_format best = EXPOSITION_TEXT;
	double best_quality = 0;

	for (char *rest = copy, *entry; (entry = strsep(&rest, ","));) {
		struct offer offer = offer_parse(entry);
		int format = offer_format(&offer);

		if (format >= 0 && offer.quality > best_quality) {
			best = format;
			best_quality = offer.quality;
		}
	}
	return best;
}

bool accept_gzip(const char *header)
{
	g_autofree char *copy = g_strdup(header);
	bool any = false;

	for (char *rest = copy, *entry; (entry = strsep(&rest, ","));) {
		struct offer offer = offer_parse(entry);

		if (same(offer.name, "gzip"))
			return offer.quality > 0;
		if (same(offer.name, "*"))
			any = offer.quality > 0;
	}
	return any;
}
