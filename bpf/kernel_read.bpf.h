/*
 * Reads the kernel's memory by address, on the paths that every sample takes. What cannot be read
 * is 0. From Linux 6.2 that is a plain load, where a helper takes three calls.
 */
#pragma once

#include "bpf/kernel.bpf.h"

enum special_kfunc_type {
	KF_bpf_rdonly_cast,
};

extern void *bpf_rdonly_cast(const void *object, __u32 type_id) __ksym __weak;

static __always_inline __u64 kernel_word(const void *address)
{
	__u64 word = 0;

	if (bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_rdonly_cast)) {
		/* Any structure that begins with a number of 64 bits would do. */
		const struct timespec64 *any =
			bpf_rdonly_cast(address, bpf_core_type_id_kernel(struct timespec64));

		return any->tv_sec;
	}
	bpf_probe_read_kernel(&word, sizeof(word), address);
	return word;
}

/* A field of less than a word must not end its structure. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `field` is a name */
#define KERNEL_FIELD(object, field) ((typeof((object)->field))kernel_word(&(object)->field))
