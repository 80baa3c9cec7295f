/* All that was sampled over one stretch of time. Once handed on, a window does not change. */
#pragma once

#include "exporter/profile/span.h"
#include "exporter/profile/stack.h"

struct sample {
	struct labels *labels;
	struct stack *stack;
	uint64_t count;	  /* samples taken, from which the sampling error follows */
	uint64_t value;	  /* what they stand for: nanoseconds, for `cpu` and `offcpu` */
	uint64_t objects; /* for `alloc`, whose value is bytes; the history has none */
};

/* One real wait that was worth keeping. It ended inside its window. */
struct stall {
	int64_t end_ns; /* on the wall clock */
	int64_t duration_ns;
	uint32_t tid;
	struct labels *labels;
	struct stack *stack;
	/* For a `runqueue` wait, who had the CPU: its cgroup, comm, thread and pid. Else NULL. */
	struct labels *holder;
};

struct window_type {
	const char *name; /* from g_intern_string() */
	uint64_t period;  /* what one sample usually stands for, or 0 if that varies */
	uint64_t lost;	  /* samples that were taken and did not get here */
};

struct window {
	/* On the wall clock, the end excluded. After the clock steps back, windows can overlap. */
	int64_t start_ns, end_ns;
	GArray *types;	 /* struct window_type: those being recorded, with samples or without */
	GArray *samples; /* struct sample */
	GArray *stalls;	 /* struct stall, the longest first */
};

/* Its arrays own the references that their elements hold. */
struct window *window_new(int64_t start_ns, int64_t end_ns);
struct window *window_ref(struct window *window);
void window_unref(struct window *window);
DEFINE_AUTO(struct window, window_unref)

static inline struct span window_span(const struct window *window)
{
	return (struct span){ window->start_ns, window->end_ns };
}

/* Orders stalls, the longest first. Only a stall and its copy compare equal. */
int stall_compare(const void *a, const void *b);
/* Releases what a stall holds. */
void stall_clear(struct stall *stall);
/* Returns a copy with references of its own. */
struct stall stall_copy(const struct stall *stall);
