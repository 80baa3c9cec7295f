/*
 * The ids of one table that wait to be read, in order. An id joins only the first time that it is
 * added. It takes two bits, so a short query does not pay for the size of a block's tables.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#define ID_QUEUE_WORD_BITS 64

struct id_queue {
	uint32_t n_words;
	uint32_t n_waiting;
	struct {
		uint64_t waiting, added;
	} * words;
};

static inline void id_queue_init(struct id_queue *queue, uint32_t n_ids)
{
	*queue = (struct id_queue){ .n_words = n_ids / ID_QUEUE_WORD_BITS + 1 };
	queue->words = g_malloc0_n(queue->n_words, sizeof(*queue->words));
}

static inline void id_queue_clear(struct id_queue *queue)
{
	g_free(queue->words);
}

static inline void id_queue_add(struct id_queue *queue, uint32_t id)
{
	typeof(queue->words) word = &queue->words[id / ID_QUEUE_WORD_BITS];
	uint64_t bit = UINT64_C(1) << id % ID_QUEUE_WORD_BITS & ~word->added;

	word->waiting |= bit;
	word->added |= bit;
	queue->n_waiting += bit != 0;
}

static inline uint32_t id_queue_take(struct id_queue *queue, uint32_t word, unsigned int bit)
{
	queue->words[word].waiting ^= UINT64_C(1) << bit;
	queue->n_waiting--;
	return word * ID_QUEUE_WORD_BITS + bit;
}

/* Some id must be waiting, and none below `from`. */
static inline uint32_t id_queue_take_lowest(struct id_queue *queue, uint32_t from)
{
	uint32_t word = from / ID_QUEUE_WORD_BITS;

	while (!queue->words[word].waiting)
		word++;
	return id_queue_take(queue, word, __builtin_ctzll(queue->words[word].waiting));
}

/* Some id must be waiting, and none above `from`. */
static inline uint32_t id_queue_take_highest(struct id_queue *queue, uint32_t from)
{
	uint32_t word = from / ID_QUEUE_WORD_BITS;

	while (!queue->words[word].waiting)
		word--;
	return id_queue_take(queue, word,
			     ID_QUEUE_WORD_BITS - 1 - __builtin_clzll(queue->words[word].waiting));
}
