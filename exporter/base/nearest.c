#include "exporter/base/nearest.h"

#include <glib.h>
#include <string.h>

size_t edit_distance(const char *a, const char *b)
{
	size_t length = strlen(b);
	g_autofree size_t *row = g_new(size_t, length + 1);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replace =
				diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));

			diagonal = row[j];
			row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

static int compare_distances(const void *a, const void *b, void *word)
{
	return (int)edit_distance(word, *(char *const *)a) -
	       (int)edit_distance(word, *(char *const *)b);
}

char *nearest_names(const char *word, const char *const *names, unsigned int count)
{
	unsigned int total = g_strv_length((char **)names);
	g_autofree char **sorted = g_memdup2(names, (total + 1) * sizeof(*names));

	g_qsort_with_data(sorted, total, sizeof(*sorted), compare_distances, (char *)word);
	sorted[MIN(count, total)] = NULL;
	return g_strjoinv(", ", sorted);
}
