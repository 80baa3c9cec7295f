#include "exporter/runtimes/go/go_heap.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

/* As in runtime/mprof.go. A bucket's stack follows it, and then its cycles. */
struct bucket {
	uint64_t next, allnext, type, hash, size, nstk;
};

struct cycle {
	uint64_t allocs, frees, alloc_bytes, free_bytes;
};

#define MEM_PROFILE 1
#define CYCLES 4 /* the published one, and those that wait for a collection */
#define MAX_STACK 2048
#define MAX_COUNT (UINT64_C(1) << 48)

static bool read_memory(const struct go_heap *heap, uint64_t address, void *ret, size_t size_bytes)
{
	return pread(heap->memory_fd, ret, size_bytes, address) == (ssize_t)size_bytes;
}

/* The runtime samples each byte with a chance of one in `rate`. */
static double scale_of(uint64_t size_bytes, int64_t rate)
{
	return rate == 1 || !size_bytes ? 1 : -1 / expm1(-(double)size_bytes / rate);
}

/* Returns false for a bucket that makes no sense. */
static bool read_bucket(const struct go_heap *heap, struct go_bucket *ret, uint64_t *ret_next,
			bool *is_published)
{
	struct cycle cycles[CYCLES];
	struct bucket bucket;

	if (!read_memory(heap, ret->address, &bucket, sizeof(bucket)) ||
	    bucket.type != MEM_PROFILE || bucket.nstk > MAX_STACK || bucket.size > MAX_COUNT ||
	    !read_memory(heap, ret->address + sizeof(bucket) + bucket.nstk * sizeof(uint64_t),
			 cycles, sizeof(cycles)))
		return false;
	for (int i = 0; i < CYCLES; i++) {
		/* A cycle may be torn, but its bytes are always those of whole objects. */
		if (cycles[i].allocs > MAX_COUNT ||
		    (bucket.size && cycles[i].alloc_bytes % bucket.size))
			return false;
		ret->n_allocated += cycles[i].allocs;
	}
	ret->size_bytes = bucket.size;
	ret->n_frames = bucket.nstk;
	ret->n_held = cycles[0].allocs - MIN(cycles[0].allocs, cycles[0].frees);
	*is_published |= cycles[0].allocs;
	*ret_next = bucket.allnext;
	return true;
}

int go_heap_read(const struct go_heap *heap, GArray *buckets)
{
	bool is_published = false;
	uint64_t address;
	int64_t rate;

	if (!read_memory(heap, heap->bias + heap->layout.rate, &rate, sizeof(rate)) ||
	    !read_memory(heap, heap->bias + heap->layout.buckets, &address, sizeof(address)))
		return -ESRCH;
	if (rate <= 0)
		return -ENODATA;
	while (address) {
		struct go_bucket bucket = { .address = address };

		if (buckets->len == GO_HEAP_MAX_BUCKETS)
			return -E2BIG;
		if (!read_bucket(heap, &bucket, &address, &is_published))
			return -EPROTO;
		bucket.scale = scale_of(bucket.size_bytes, rate);
		g_array_append_val(buckets, bucket);
	}
	/* Before the first collection nothing has been freed. */
	for (guint i = 0; !is_published && i < buckets->len; i++) {
		struct go_bucket *bucket = &g_array_index(buckets, struct go_bucket, i);

		bucket->n_held = bucket->n_allocated;
	}
	return 0;
}

size_t go_heap_read_stack(const struct go_heap *heap, const struct go_bucket *bucket,
			  uint64_t ret_offsets[static GO_HEAP_MAX_FRAMES])
{
	size_t count = MIN(bucket->n_frames, GO_HEAP_MAX_FRAMES), n_found = 0;

	if (!read_memory(heap, bucket->address + sizeof(struct bucket), ret_offsets,
			 count * sizeof(uint64_t)))
		return 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t call = ret_offsets[i] - 1 - heap->bias;

		if (go_range_has(heap->layout.text, call))
			ret_offsets[n_found++] =
				call - heap->layout.text.start + heap->layout.text_offset;
	}
	return n_found;
}
