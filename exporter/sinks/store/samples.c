#include "exporter/sinks/store/samples.h"

struct sample_packer {
	GString *columns[SAMPLE_COLUMNS];
	uint64_t unit;
	uint32_t last_packed;

	/* Of the series at hand, by CPU. */
	struct share *shares;
	size_t n_shares, capacity;
	size_t last_added;
};

struct sample_packer *sample_packer_new(uint64_t unit)
{
	struct sample_packer *packer = g_new0(struct sample_packer, 1);

	for (int i = 0; i < SAMPLE_COLUMNS; i++)
		packer->columns[i] = g_string_new(NULL);
	packer->unit = unit;
	varint_append(packer->columns[COLUMN_AMOUNTS], unit);
	return packer;
}

void sample_packer_free(struct sample_packer *packer)
{
	for (int i = 0; i < SAMPLE_COLUMNS; i++)
		g_string_free(packer->columns[i], true);
	g_free(packer->shares);
	g_free(packer);
}

/* The last CPU's share is not written, since it is the total less the others. */
static void pack_shares(struct sample_packer *packer, bool regular)
{
	uint32_t cpu = 0;

	for (size_t i = 0; i < packer->n_shares; i++) {
		const struct share *share = &packer->shares[i];
		bool more = i + 1 < packer->n_shares;

		varint_append(packer->columns[COLUMN_CPUS],
			      (uint64_t)(share->cpu - cpu) * 2 + more);
		if (more)
			varint_append(packer->columns[COLUMN_SHARES], share->count);
		if (more && !regular)
			varint_append(packer->columns[COLUMN_SHARES], share->value);
		cpu = share->cpu + 1;
	}
}

static void pack_series(struct sample_packer *packer)
{
	uint64_t count = 0, value = 0;
	bool regular = true;

	if (!packer->n_shares)
		return;
	for (size_t i = 0; i < packer->n_shares; i++) {
		count += packer->shares[i].count;
		value += packer->shares[i].value;
		regular &= packer->shares[i].value == packer->shares[i].count * packer->unit;
	}
	varint_append(packer->columns[COLUMN_SERIES], packer->shares->series - packer->last_packed);
	varint_append(packer->columns[COLUMN_COUNTS], count);
	varint_append(packer->columns[COLUMN_AMOUNTS], regular ? 0 : value + 1);
	pack_shares(packer, regular);
	packer->last_packed = packer->shares->series;
	packer->n_shares = 0;
}

void sample_packer_add(struct sample_packer *packer, const struct share *share)
{
	if (packer->n_shares && packer->shares->series != share->series)
		pack_series(packer);
	if (packer->n_shares == packer->capacity) {
		packer->capacity = packer->capacity * 2 + 1;
		packer->shares = g_renew(struct share, packer->shares, packer->capacity);
	}

	/* CPUs come in rising runs, so the search goes on from the last one if it can. */
	struct share *shares = packer->shares;
	size_t i = packer->last_added;

	if (i >= packer->n_shares || shares[i].cpu > share->cpu)
		i = 0;
	while (i < packer->n_shares && shares[i].cpu < share->cpu)
		i++;
	packer->last_added = i;
	if (i < packer->n_shares && shares[i].cpu == share->cpu) {
		shares[i].count += share->count;
		shares[i].value += share->value;
		return;
	}
	memmove(&shares[i + 1], &shares[i], (packer->n_shares++ - i) * sizeof(*shares));
	shares[i] = *share;
}

void sample_packer_insert(struct sample_packer *packer, struct database *database, int level,
			  struct span span, const GString *types)
{
	sqlite3_stmt *insert =
		database_start(database,
			       "INSERT INTO windows(level, start_ns, end_ns, types, " TOTAL_COLUMNS
			       ", " SHARE_COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
			       level, span.from_ns, span.to_ns);

	pack_series(packer);
	bind_packed(database, insert, 4, types);
	for (int i = 0; i < SAMPLE_COLUMNS; i++)
		bind_packed(database, insert, 5 + i, packer->columns[i]);
	database_finish(database, insert);
}

struct sample_cursor sample_cursor_open(struct database *database, sqlite3_stmt *statement,
					int first_column, bool with_shares)
{
	struct sample_cursor cursor = {};

	for (int i = 0; i < (with_shares ? SAMPLE_COLUMNS : COLUMN_CPUS); i++)
		cursor.columns[i] = unpack_column(database, statement, first_column + i);
	cursor.unit = unpack_number(&cursor.columns[COLUMN_AMOUNTS]);
	return cursor;
}

void sample_cursor_clear(struct sample_cursor *cursor)
{
	for (int i = 0; i < SAMPLE_COLUMNS; i++)
		unpacker_clear(&cursor->columns[i]);
}

bool sample_cursor_next_share(struct sample_cursor *cursor, struct share *ret)
{
	if (!cursor->has_shares)
		return false;

	uint64_t step = unpack_number(&cursor->columns[COLUMN_CPUS]);

	*ret = (struct share){ cursor->series, cursor->cpu + step / 2, cursor->count,
			       cursor->value };
	cursor->cpu = ret->cpu + 1;
	cursor->has_shares = step % 2;
	if (!cursor->has_shares)
		return true;
	ret->count = unpack_number(&cursor->columns[COLUMN_SHARES]);
	ret->value = cursor->regular ? ret->count * cursor->unit :
				       unpack_number(&cursor->columns[COLUMN_SHARES]);
	cursor->count -= ret->count;
	cursor->value -= ret->value;
	return true;
}
