/* What HotSpot's frames, and those of Java's own library, say about a wait. */
#include "exporter/runtimes/java/java_waits.h"

#define CONCURRENT "java.util.concurrent."
#define BACKGROUND ROLE_IDLE, .is_background = true, .caller = "libjvm.so"
#define COLLECTOR BACKGROUND, .collects = true
#define OWNED_LOCK ROLE_LOCK, .runtime_knows_owner = true
#define LOCKS CONCURRENT "locks."

/* clang-format off */
static const struct wait_rule rules[] = {
	/* A pool's idle threads take its queue's lock too. */
	{ CONCURRENT "ThreadPoolExecutor.getTask", .role = ROLE_IDLE },
	{ CONCURRENT "ForkJoinPool.awaitWork", .role = ROLE_IDLE },
	{ "java.lang.ref.Reference.waitForReferencePendingList", .role = ROLE_IDLE },
	{ "jni_DestroyJavaVM", .role = ROLE_IDLE },

	{ "VMThread::run", COLLECTOR },
	{ "WorkerThread::run", COLLECTOR },
	{ "*GangWorker::loop", COLLECTOR },
	{ "*GangWorker::run", COLLECTOR },
	{ "GCTaskThread::run", COLLECTOR },
	{ "ConcurrentGCThread::run", BACKGROUND },
	{ "CompileBroker::compiler_thread_loop", BACKGROUND },
	{ "WatcherThread::run", BACKGROUND },
	{ "ServiceThread::service_thread_entry", BACKGROUND },
	{ "MonitorDeflationThread::monitor_deflation_thread_entry", BACKGROUND },

	{ "ZPageAllocator::alloc_page_stall", ROLE_GC, .detail = "allocation stall" },
	{ "ZPageAllocator::alloc_page_blocking", ROLE_GC, .detail = "allocation stall" },
	{ "Shenandoah*::handle_alloc_failure", ROLE_GC, .detail = "allocation stall" },
	{ "ShenandoahPacer::pace_for_alloc", ROLE_GC, .detail = "allocation stall" },
	{ "GCLocker::stall_until_clear", ROLE_GC, .detail = "allocation stall" },
	{ "VMThread::execute", ROLE_GC, .is_in_pause = true, .asks_for_pause = true },
	{ "SafepointSynchronize::block", ROLE_GC, .is_in_pause = true },
	/* These wait for the heap's lock, which whoever asked for the pause holds. */
	{ "MemAllocator::allocate", ROLE_GC, .is_in_pause = true },

	/* These give their lock up, and take it again at the end. */
	{ "java.lang.Object.wait*", .role = ROLE_NOT_LOCK },
	{ LOCKS "*ConditionObject.await*", .role = ROLE_NOT_LOCK },

	{ "ObjectMonitor::enter*", OWNED_LOCK, .detail = "monitor" },
	{ "ObjectMonitor::EnterI*", OWNED_LOCK, .detail = "monitor" },
	{ LOCKS "ReentrantLock.*ock*", OWNED_LOCK, .detail = "ReentrantLock" },
	{ LOCKS "ReentrantReadWriteLock$*Lock.*ock*", OWNED_LOCK, .detail = "ReentrantReadWriteLock" },
	{ LOCKS "StampedLock.acquire*", ROLE_LOCK, .detail = "StampedLock" },
	{},
};

static const struct library_pattern libraries[] = {
	{ .mapping = "[java]", .function = "java.*" },
	{ .mapping = "[java]", .function = "javax.*" },
	{ .mapping = "[java]", .function = "jdk.*" },
	{ .mapping = "[java]", .function = "sun.*" },
	{ .mapping = "[java]", .file = "" }, /* stubs, and generated classes */
	{ .mapping = "libjvm.so" }, { .mapping = "libjava.so" }, { .mapping = "libjli.so" },
	{ .mapping = "libnio.so" }, { .mapping = "libnet.so" },
	{},
};
/* clang-format on */

const struct wait_knowledge java_waits = { rules, libraries };
