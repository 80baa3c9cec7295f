#include "exporter/sinks/store/retention.h"

#include <errno.h>

#include "exporter/base/clock.h"

#define DAY_NS (86400 * NS_PER_SECOND)
#define FULL_RESOLUTION_NS (7 * DAY_NS)

/* A stretch with no windows ages the history by at most this part of the retention time. */
#define GAP_DIVISOR 30

/* Thinning copies a block, which is too much to try with every window on a full disk. */
#define ROUNDS_AFTER_FAILURE 60

static guint count_sealed(const struct retention *retention)
{
	guint count = retention->directory->blocks->len;

	return count - (retention->writing && count);
}

static int remove_block(struct retention *retention, guint index, struct error *err)
{
	retention->last_reduced =
		MAX(retention->last_reduced, directory_block(retention->directory, index)->number);
	return directory_remove(retention->directory, index, err);
}

/* The copy that thinning works on counts towards the cap too. */
static int64_t scratch_bytes(const struct block *block)
{
	return block->bytes * 3 / 2;
}

/* Returns whether the block was thinned. */
static bool thin_block(struct retention *retention, guint index, enum block_state state,
		       const GArray *pins)
{
	struct directory *directory = retention->directory;
	struct block block = *directory_block(directory, index);
	struct error err;

	if (retention->patience || directory->bytes + scratch_bytes(&block) > retention->max_bytes)
		return false;

	int r = directory_thin(directory, index, state, pins, &err);

	if (r == -EBADMSG)
		directory_mark_damaged(directory, &block);
	if (r < 0)
		retention->patience = ROUNDS_AFTER_FAILURE;
	else
		retention->last_reduced = MAX(retention->last_reduced, block.number);
	return r == 0;
}

static enum block_state state_at_age(const struct retention *retention, const struct block *block,
				     int64_t age_ns, const GArray *pins)
{
	if (age_ns > retention->max_ns || block->state == BLOCK_PINNED)
		return pins_overlap(pins, block->span) ? BLOCK_PINNED : BLOCK_GONE;
	return age_ns > FULL_RESOLUTION_NS ? BLOCK_COARSE : BLOCK_FULL;
}

/*
 * A block's age is the time that was recorded after it, whatever the clock says. A clock that jumps
 * by years makes one gap, and a gap counts for little.
 */
int retention_expire(struct retention *retention, struct error *err)
{
	g_autoptr(GArray) pins = alerts_pins(retention->alerts);
	g_autoptr(GArray) blocks = directory_copy_blocks(retention->directory);
	int64_t age_ns = 0, next_start_ns = 0;

	retention->patience -= retention->patience > 0;
	for (guint i = blocks->len; i > 0; i--) {
		const struct block *block = &g_array_index(blocks, struct block, i - 1);

		age_ns += CLAMP(next_start_ns - block->span.to_ns, 0,
				retention->max_ns / GAP_DIVISOR);

		enum block_state state = state_at_age(retention, block, age_ns, pins);

		if (state == BLOCK_GONE && remove_block(retention, i - 1, err) < 0)
			return -EIO;
		if (state != BLOCK_GONE && state > block->state)
			thin_block(retention, i - 1, state, pins);
		age_ns += MIN(block->span.to_ns - block->span.from_ns, DAY_NS);
		next_start_ns = block->span.from_ns;
	}
	return 0;
}

struct census {
	int64_t bytes[BLOCK_GONE]; /* of the sealed blocks, by state */
	int64_t scratch_bytes;	   /* enough to thin any of them */
	/* The index of the oldest of each kind, or -1. */
	int full, pinned, ordinary, without_pins;
};

static struct census take_census(const struct retention *retention, const GArray *pins)
{
	struct census census = { .full = -1, .pinned = -1, .ordinary = -1, .without_pins = -1 };

	for (int i = (int)count_sealed(retention) - 1; i >= 0; i--) {
		const struct block *block = directory_block(retention->directory, i);

		census.bytes[block->state] += block->bytes;
		census.scratch_bytes = MAX(census.scratch_bytes, scratch_bytes(block));
		if (block->state == BLOCK_FULL)
			census.full = i;
		if (block->state == BLOCK_PINNED)
			census.pinned = i;
		else
			census.ordinary = i;
		if (!pins_overlap(pins, block->span))
			census.without_pins = i;
	}
	return census;
}

/* When space is short, full resolution may keep half of it, and pins a quarter. */
static int shrink(struct retention *retention, const struct census *census, const GArray *pins,
		  struct error *err)
{
	if (census->bytes[BLOCK_FULL] > retention->max_bytes / 2 &&
	    thin_block(retention, census->full, BLOCK_COARSE, pins))
		return 0;
	if (census->bytes[BLOCK_PINNED] > retention->max_bytes / 4 || census->ordinary < 0)
		return remove_block(retention, census->pinned, err);
	if (census->ordinary != census->without_pins &&
	    thin_block(retention, census->ordinary, BLOCK_PINNED, pins))
		return 0;
	return remove_block(retention,
			    census->without_pins >= 0 ? census->without_pins : census->ordinary,
			    err);
}

static int64_t sealed_bytes(const struct census *census)
{
	return census->bytes[BLOCK_FULL] + census->bytes[BLOCK_COARSE] +
	       census->bytes[BLOCK_PINNED];
}

int retention_make_room(struct retention *retention, int64_t bytes, struct error *err)
{
	g_autoptr(GArray) pins = alerts_pins(retention->alerts);
	struct directory *directory = retention->directory;
	struct census census = take_census(retention, pins);
	int64_t room = retention->max_bytes - bytes;

	if (directory->bytes - sealed_bytes(&census) > room)
		return error_set(
			err, -EFBIG,
			"%s: --storage.retention.size leaves no room for a window: raise it, or delete damaged and foreign files",
			directory->path);

	/*
	 * Shrinking goes some way below the cap, so that there is room to thin a block the next
	 * time.
	 */
	while (sealed_bytes(&census) > 0 &&
	       directory->bytes + MIN(census.scratch_bytes, retention->max_bytes / 3) > room) {
		int r = shrink(retention, &census, pins, err);

		if (r < 0)
			return r;
		census = take_census(retention, pins);
	}
	return 0;
}
