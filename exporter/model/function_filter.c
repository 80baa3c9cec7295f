#include "exporter/model/function_filter.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/hash.h"

/*
 * PCRE's limits on its steps from one place in a name, and on the depth of its backtracking. It
 * takes such settings only at the very start, so the empty comment keeps a pattern from adding any.
 */
#define PCRE_LIMITS "(*LIMIT_MATCH=20000)(*LIMIT_RECURSION=5000)(?#)"

/*
 * PCRE counts anew at each place, and one step of a repetition can scan the rest of the name. On a
 * longer name than this, one search could thus take minutes, with no chance to check the time.
 */
#define MAX_BYTES_AT_ONCE 512

#define MAX_CACHE_BYTES (1 << 20)
#define CACHE_ENTRY_BYTES 40

struct function_filter {
	GRegex *regex;
	bool may_repeat;
	GHashTable *cache; /* whether it matches, by a function's name */
	size_t cache_bytes;
	int64_t spent_ns;
	bool gave_up;
};

static GRegex *compile(const char *pattern, struct error *err)
{
	g_autofree char *limited = g_strconcat(PCRE_LIMITS, pattern, NULL);
	g_autoptr(GError) error = NULL;
	GRegex *regex = g_regex_new(limited, G_REGEX_RAW | G_REGEX_NO_AUTO_CAPTURE, 0, &error);

	if (regex)
		return regex;

	/* GLib's message quotes the pattern with our prefix, and ends with the cause. */
	const char *cause = g_strrstr(error->message, ": ");

	error_set(err, -EINVAL, "a regular expression (%.120s)",
		  cause ? cause + strlen(": ") : error->message);
	return NULL;
}

struct function_filter *function_filter_new(const char *pattern, struct error *err)
{
	if (strlen(pattern) > FUNCTION_FILTER_MAX_BYTES || !g_utf8_validate(pattern, -1, NULL)) {
		error_set(err, -EINVAL, "a regular expression of at most %d bytes of UTF-8",
			  FUNCTION_FILTER_MAX_BYTES);
		return NULL;
	}

	GRegex *regex = compile(pattern, err);

	if (!regex)
		return NULL;

	struct function_filter *filter = g_new0(struct function_filter, 1);

	filter->regex = regex;
	filter->may_repeat = strpbrk(pattern, "*+{");
	filter->cache = g_hash_table_new_full(hash_table_text, g_str_equal, g_free, NULL);
	return filter;
}

void function_filter_free(struct function_filter *filter)
{
	if (!filter)
		return;
	g_regex_unref(filter->regex);
	g_hash_table_unref(filter->cache);
	g_free(filter);
}

/* The limit is on CPU time, so that a busy host does not refuse a cheap pattern. */
static bool match(struct function_filter *filter, const char *name, int length, int start,
		  GRegexMatchFlags flags)
{
	g_autoptr(GError) error = NULL;
	int64_t start_ns = clock_thread_cpu_ns();
	bool found = g_regex_match_full(filter->regex, name, length, start, flags, NULL, &error);

	filter->spent_ns += clock_thread_cpu_ns() - start_ns;
	filter->gave_up = error || filter->spent_ns > FUNCTION_FILTER_MAX_SECONDS * NS_PER_SECOND;
	return found;
}

static bool search(struct function_filter *filter, const char *name)
{
	int length = strlen(name), start = 0;

	for (; filter->may_repeat && length - start > MAX_BYTES_AT_ONCE; start++) {
		if (match(filter, name, length, start, G_REGEX_MATCH_ANCHORED))
			return true;
		if (filter->gave_up)
			return false;
	}
	return match(filter, name, length, start, 0);
}

bool function_filter_matches_name(struct function_filter *filter, const char *name)
{
	gpointer cached;

	if (filter->gave_up)
		return false;
	if (g_hash_table_lookup_extended(filter->cache, name, NULL, &cached))
		return cached;

	bool found = search(filter, name);

	if (filter->cache_bytes > MAX_CACHE_BYTES) {
		g_hash_table_remove_all(filter->cache);
		filter->cache_bytes = 0;
	}
	g_hash_table_insert(filter->cache, g_strdup(name), GINT_TO_POINTER(found));
	filter->cache_bytes += strlen(name) + CACHE_ENTRY_BYTES;
	return found;
}

bool function_filter_matches(struct function_filter *filter, const struct frame *frame)
{
	for (uint32_t i = 0; i < frame->n_lines; i++)
		if (function_filter_matches_name(filter, frame->lines[i].function))
			return true;
	return false;
}

int function_filter_check(const struct function_filter *filter, struct error *err)
{
	if (!filter || !filter->gave_up)
		return 0;
	return error_set(
		err, -EINVAL,
		"function= takes too much work to match: use a simpler pattern, with fewer * and +, or a shorter range");
}
