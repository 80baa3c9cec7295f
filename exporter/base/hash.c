#include "exporter/base/hash.h"

#include <string.h>
#include <sys/random.h>

#define FINAL_ROUNDS 3

static uint64_t secret[2];

/* GRND_INSECURE does not wait for entropy early in a boot, and is the same source after that. */
__attribute__((constructor)) static void draw_secret(void)
{
	if (getrandom(secret, sizeof(secret), GRND_INSECURE) != sizeof(secret))
		g_error("getrandom() fails");
}

static inline uint64_t rotate(uint64_t word, unsigned int bits)
{
	return word << bits | word >> (64 - bits);
}

static inline void sip_round(uint64_t v[4])
{
	v[0] += v[1];
	v[2] += v[3];
	v[1] = rotate(v[1], 13) ^ v[0];
	v[3] = rotate(v[3], 16) ^ v[2];
	v[0] = rotate(v[0], 32) + v[3];
	v[2] += v[1];
	v[1] = rotate(v[1], 17) ^ v[2];
	v[3] = rotate(v[3], 21) ^ v[0];
	v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
	v[3] ^= word;
	sip_round(v);
	v[0] ^= word;
}

uint64_t hash_with_key(const uint64_t key[2], const void *data, size_t size_bytes)
{
	uint64_t v[4] = { key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
			  key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573 };
	uint64_t word, last = (uint64_t)size_bytes << 56;
	const uint8_t *at = data;

	for (; size_bytes >= sizeof(word); at += sizeof(word), size_bytes -= sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		absorb(v, GUINT64_FROM_LE(word));
	}
	for (size_t i = 0; i < size_bytes; i++)
		last |= (uint64_t)at[i] << 8 * i;
	absorb(v, last);
	v[2] ^= 0xff;
	for (int i = 0; i < FINAL_ROUNDS; i++)
		sip_round(v);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t hash_bytes(const void *data, size_t size_bytes)
{
	return hash_with_key(secret, data, size_bytes);
}

uint64_t hash_text(const char *text)
{
	return hash_bytes(text, strlen(text));
}

guint hash_table_text(gconstpointer text)
{
	return hash_text(text);
}
