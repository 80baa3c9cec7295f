/* What the frames of native libraries and of some servers say about a wait. */
#include "exporter/sources/offcpu/verdicts/native_waits.h"

/* clang-format off */
static const struct wait_rule rules[] = {
	/* PostgreSQL sleeps in epoll_wait() or on a semaphore. Its build exports these functions. */
	{ "XactLockTableWait", ROLE_LOCK, .detail = "row lock" },
	{ "LockTuple", ROLE_LOCK, .detail = "row lock" },
	{ "LockRelation*", ROLE_LOCK, .detail = "table lock" },
	{ "pg_advisory_*lock*", ROLE_LOCK, .detail = "advisory lock" },
	{ "ProcSleep", ROLE_LOCK, .detail = "heavyweight lock" },
	{ "LWLockAcquire*", ROLE_LOCK, .detail = "lightweight lock" },
	{ "LWLockWaitForVar", ROLE_LOCK, .detail = "lightweight lock" },
	{ "SyncRepWaitForLSN", ROLE_WORK, .detail = "synchronous replication" },

	/* C, and C++'s std::shared_mutex, which calls the first. */
	{ "*pthread_rwlock_*lock*", ROLE_LOCK, .detail = "rwlock", .records_owner = true },
	{ "*pthread_mutex_*lock*", ROLE_LOCK, .detail = "mutex", .may_guard_queue = true,
	  .records_owner = true },
	{ "__cxa_guard_acquire", ROLE_LOCK, .detail = "static initializer" },
	{ "absl::*Mutex::LockSlow*", ROLE_LOCK, .detail = "mutex" },
	{ "*pthread_*join*", .role = ROLE_NOT_LOCK },

	/* Rust */
	{ "std::sys*::RwLock::*_contended", ROLE_LOCK, .detail = "rwlock" },
	{ "std::sys*::Mutex::lock_contended", ROLE_LOCK, .detail = "mutex",
	  .may_guard_queue = true },
	{ "std::sys*::Condvar::wait*", .role = ROLE_NOT_LOCK },
	{ "parking_lot::*RawRwLock::lock_*_slow", ROLE_LOCK, .detail = "rwlock" },
	{ "parking_lot::*RawMutex::lock_slow", ROLE_LOCK, .detail = "mutex",
	  .may_guard_queue = true },
	{ "tokio::*::park*", .role = ROLE_IDLE },
	{ "rayon_core::sleep::*", .role = ROLE_IDLE },

	/* Go parks a thread that has no goroutine to run. */
	{ "runtime.note*sleep*", .role = ROLE_IDLE },
	{ "runtime.sysmon", .role = ROLE_IDLE },
	{ "runtime.netpoll", .role = ROLE_IDLE },
	{},
};

static const struct library_pattern libraries[] = {
	{ .mapping = "libc.so*" }, { .mapping = "libc-2*" }, { .mapping = "libpthread*" },
	{ .mapping = "ld-*" }, { .mapping = "libm.so*" }, { .mapping = "libstdc++*" },
	{ .mapping = "libc++*" }, { .mapping = "libgcc_s*" }, { .mapping = "libjemalloc*" },
	{ .mapping = "libtcmalloc*" }, { .mapping = "libstd-*" }, { .mapping = "[vdso]" },

	/* The same libraries where they are linked statically, or inlined. */
	{ .function = "__*" }, { .function = "pthread_*" }, { .function = "*@plt" },
	{ .file = "/usr/include/*" },
	{ .function = "std::*" }, { .function = "core::*" }, { .function = "alloc::*" },
	{ .function = "<std::*" }, { .function = "<core::*" }, { .function = "<alloc::*" },
	{ .function = "parking_lot*" },

	/* How PostgreSQL sleeps. */
	{ .function = "WaitEventSetWait*" }, { .function = "WaitLatch*" }, { .function = "ProcSleep" },
	{ .function = "WaitOnLock" }, { .function = "LockAcquire*" }, { .function = "LWLock*" },
	{ .function = "PGSemaphoreLock" },
	{},
};
/* clang-format on */

const struct wait_knowledge native_waits = { rules, libraries };
