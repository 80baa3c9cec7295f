/* What a tracing library does to publish a thread's span. */
#include "tests/cluster/context_library.h"

#include <stdatomic.h>

/* Something else comes first, so that the variable's offset is not 0. */
__thread char scratch[SCRATCH_BYTES] = { 1 };
__thread struct context_record *volatile otel_thread_ctx_v1;

void context_attach(struct context_record *record)
{
	atomic_signal_fence(memory_order_seq_cst);
	otel_thread_ctx_v1 = record;
}
