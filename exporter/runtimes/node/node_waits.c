/* What the frames of Node.js and V8 say about a wait, or about a slow turn of the event loop. */
#include "exporter/runtimes/node/node_waits.h"

#include "exporter/runtimes/node/node_frames.h"

#define V8 "v8::internal::"
#define PAUSE ROLE_GC, .is_pause_on_cpu = true
#define BACKGROUND ROLE_IDLE, .is_background = true

/* clang-format off */
static const struct wait_rule rules[] = {
	/* The threads that compile and collect for all others. A stripped build lacks the first name. */
	{ "node::*PlatformWorkerThread", BACKGROUND },
	{ "node::TaskQueue<*>::BlockingPop", BACKGROUND },
	{ "v8::platform::DefaultJobWorker::Run", BACKGROUND },
	{ V8 "OptimizedCompilationJob::ExecuteJob", BACKGROUND },

	{ V8 "Heap::MarkCompact", PAUSE, .detail = "full collection" },
	{ V8 "MarkCompactCollector::CollectGarbage", PAUSE, .detail = "full collection" },
	{ V8 "Heap::Scavenge", PAUSE, .detail = "young collection" },
	{ V8 "ScavengerCollector::CollectGarbage", PAUSE, .detail = "young collection" },
	{ V8 "Heap::CollectGarbage", PAUSE },

	/* execSync() and its like wait in an event loop of their own. */
	{ "node::SyncProcessRunner::*", ROLE_WORK, .detail = "blocked event loop" },
	{},
};

static const struct library_pattern libraries[] = {
	{ .mapping = NODE_MAPPING, .file = "node:*" },
	{ .mapping = NODE_MAPPING, .function = "(regular expression)" },
	{ .mapping = "node" }, { .mapping = "nodejs" }, { .mapping = "libnode.so*" },
	{ .mapping = "libuv.so*" },
	/* The same in a program of another name. */
	{ .function = "v8::*" }, { .function = "Builtins_*" },
	{},
};
/* clang-format on */

const struct wait_knowledge node_waits = { rules, libraries };
