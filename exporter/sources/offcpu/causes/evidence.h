/*
 * Holds what the probes have said about causes (bpf/offcpu/causes.h) until a slice is digested, and
 * the stacks of recent waits. It belongs to the recorder's thread. All its times are monotonic.
 */
#pragma once

#include "bpf/offcpu/offcpu.h"
#include "exporter/model/stack.h"

#define CREDITS_PER_SITE 256

struct evidence;

struct evidence *evidence_new(void);
void evidence_free(struct evidence *evidence);
DEFINE_AUTO(struct evidence, evidence_free)

/* Copies a `struct note`. Returns false if there is no room for it. */
bool evidence_add_note(struct evidence *evidence, const void *note);

/* The chain of the thread's wait that ended then, or NULL. */
const struct note_chain *evidence_chain(const struct evidence *evidence, uint32_t tid,
					uint64_t end_ns);
/* The latest `struct note_credit`s of a site, or NULL. */
const GArray *evidence_credits(const struct evidence *evidence, uint32_t site);

/* A thread with a wait in progress, or the owner of a lock that one waits for. */
struct open_thread {
	struct open_past seen;
	uint32_t owner_tid;	  /* or 0 */
	bool runtime_knows_owner; /* it was not read from the lock's word */
};

/* Takes over a table of them by tid, in place of the last sweep's. */
void evidence_set_open_threads(struct evidence *evidence, GHashTable *threads);
const struct open_thread *evidence_open_thread(const struct evidence *evidence, uint32_t tid);

/* Notes the stack that was taken of a thread's wait at a site, which was in progress at that time.
 */
void evidence_add_stack(struct evidence *evidence, uint32_t tid, uint32_t site, uint64_t time_ns,
			struct stack *stack);
/* The stack of one of the spell's own waits, borrowed, or NULL. */
struct stack *evidence_stack(const struct evidence *evidence, uint32_t tid,
			     const struct spell *spell);

/* Drops the chains of the threads that had run again by then, and all else that is old. */
void evidence_forget(struct evidence *evidence, uint64_t until_ns);

/* A wait has its site's fingerprint before anyone knows that it is for a reply. */
static inline uint32_t plain_site(uint32_t site)
{
	return site & ~SITE_AWAITS_REPLY;
}
