/*
 * Chooses which of many events get a stack, within a budget and without bias.
 *
 * An event wins with a chance in proportion to its amount, and then stands for the amount divided
 * by that chance. The chance depends only on earlier events, so the expected sum of the weights is
 * the true sum, however suddenly the rate changes. It falls as soon as the rate rises, with no
 * help from the daemon, so a burst costs only the logarithm of its size.
 */
#pragma once

#include "bpf/shared/kernel.bpf.h"

/* `recent` halves every 2.1 s, which makes for a third of `budget` winners a second. */
#define SAMPLER_HALF_LIFE_BITS 31

/* One huge event must not leave the others without a chance for long. */
#define SAMPLER_MAX_INTERVALS 16

/* One for each CPU. A race only changes the chances, which the weights follow. */
struct weighted_sampler {
	__u64 recent;
	__u64 age; /* of `recent`, in half-lives since boot */
};

static __always_inline __u64 random_below(__u64 limit)
{
	return ((__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32()) % limit;
}

/* Returns the weight, or 0. Winners are on average at least `min_interval` apart. */
static __always_inline __u64 weighted_sampler_draw(struct weighted_sampler *sampler, __u64 amount,
						   __u64 min_interval, __u64 budget)
{
	__u64 age = bpf_ktime_get_ns() >> SAMPLER_HALF_LIFE_BITS, halvings = age - sampler->age;
	__u64 recent = halvings < 64 ? sampler->recent >> halvings : 0;
	__u64 interval = min_interval + recent / budget;
	__u64 most = SAMPLER_MAX_INTERVALS * interval;

	sampler->age = age;
	sampler->recent = recent + (amount < most ? amount : most);
	if (amount >= interval)
		return amount;
	return random_below(interval) < amount ? interval : 0;
}
