/* Where a Go program keeps its goroutines. Addresses are those at which its file is linked. */
#pragma once

#include "exporter/base/elf_file.h"

/* We read this much at most of each of the runtime's structs. */
#define G_MAX_BYTES 512
#define P_MAX_BYTES 8192
#define SUDOG_MAX_BYTES 128
#define NET_FD_MAX_BYTES 192

#define RUNQ_SLOTS 256
#define SUDOG_CACHE_SLOTS 128
#define PAUSE_SLOTS 256

enum go_routine {
	ROUTINE_GOEXIT,
	ROUTINE_GOPARK,
	ROUTINE_SEMACQUIRE,
	ROUTINE_ASSIST,
	ROUTINE_END_OF_MARKING,
	ROUTINE_LIST_GOROUTINES,
	ROUTINE_PREEMPT_ALL,
	ROUTINE_SEMRELEASE,
	/* A program need not have these. */
	ROUTINE_LOCK_MUTEX,
	ROUTINE_READ_SOCKET,
	ROUTINES,
};

struct go_range {
	uint64_t start, end;
};

static inline bool go_range_has(struct go_range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

struct goroutine_layout {
	struct go_range text;
	uint64_t text_offset; /* in the file */
	struct go_range routines[ROUTINES];
	uint8_t signature[32]; /* the code at the start of ROUTINE_LIST_GOROUTINES */

	uint64_t allgs, allp, semtable;
	uint64_t pause_ns; /* in memstats, where pause_end and numgc follow it; or 0 */

	/* The offsets of fields. Those of `sp`, `pc` and `bp` include that of g.sched. */
	struct {
		uint16_t stack, sp, pc, bp, status, goid, schedlink, waitreason, tracking_seq;
		uint16_t parent_goid; /* 0 before Go 1.21 */
		uint16_t startpc;
	} g;
	struct {
		uint16_t runqtail, runq, gfree, sudogbuf;
	} p;
	struct {
		uint16_t g, next, prev, waitlink;
	} sudog;
	struct {
		uint16_t family, is_connected, raddr;
	} net_fd;
	uint64_t labels; /* as from go_find_labels(), or 0 */
};

/* As `describe_file` of a `struct coroutine_runtime`. */
int goroutine_layout_describe(const struct elf_file *file, GBytes **ret, struct error *err);

/* Whether every field lies in what we read of its struct. A layout comes from a worker. */
bool goroutine_layout_is_sound(const struct goroutine_layout *layout);
