/* What the frames of .NET's runtime and of its library say about a wait. */
#include "exporter/runtimes/dotnet/dotnet_waits.h"

#include "exporter/runtimes/dotnet/coreclr.h"
#include "exporter/runtimes/runtime.h"

#define THREADING "System.Threading."
#define POOL THREADING "PortableThreadPool."
#define BACKGROUND ROLE_IDLE, .is_background = true, .lacks_kind = FRAME_KIND_JIT

/* clang-format off */
static const struct wait_rule rules[] = {
	{ THREADING "LowLevelLifoSemaphore.Wait*", .role = ROLE_IDLE },
	{ POOL "GateThread.GateThreadStart", .role = ROLE_IDLE },
	{ POOL "WaitThread.WaitThreadStart", .role = ROLE_IDLE },
	{ THREADING "TimerQueue.TimerThread", .role = ROLE_IDLE },

	/* A thread that the runtime started, and that runs no method: its compiler, or its collector. */
	{ CORECLR_COLLECT, BACKGROUND, .collects = true },
	{ "*::gc_heap::gc1", BACKGROUND, .collects = true },
	{ "libcoreclr.so+0x*", BACKGROUND, .caller = "libc.so*" },
	{ "libcoreclr.so+0x*", BACKGROUND, .caller = "libpthread*" },
	{ "libcoreclr.so+0x*", BACKGROUND, .caller = "ld-musl*" },
	{ "CorUnix::CPalThread::ThreadEntry", BACKGROUND },

	{ CORECLR_STOP, .role = ROLE_GC },
	{ CORECLR_COLLECT, ROLE_GC, .is_pause_on_cpu = true, .collects = true },
	{ "*::gc_heap::gc1", ROLE_GC, .is_pause_on_cpu = true, .collects = true },
	{ "*::gc_heap::wait_for_gc_done", .role = ROLE_GC },
	{ "System.GC.Collect", ROLE_GC, .is_pause_on_cpu = true },

	/* These give their lock up, and take it again at the end. */
	{ THREADING "Monitor.Wait", .role = ROLE_NOT_LOCK },
	{ THREADING "Condition.Wait", .role = ROLE_NOT_LOCK },

	/* Before .NET 10 a monitor has no method on the stack, and needs the runtime's symbols. */
	{ THREADING "Monitor.*Enter*", ROLE_LOCK, .detail = "monitor" },
	{ "AwareLock::EnterEpilog*", ROLE_LOCK, .detail = "monitor" },
	{ THREADING "Lock.TryEnterSlow", ROLE_LOCK, .detail = "Lock" },
	{ THREADING "ReaderWriterLockSlim.WaitOnEvent", ROLE_LOCK, .detail = "ReaderWriterLockSlim" },
	{},
};

static const struct library_pattern libraries[] = {
	{ .mapping = "[jit]", .function = "System.*" },
	{ .mapping = "[jit]", .function = "Microsoft.*" },
	{ .mapping = "[jit]", .function = "Interop.*" },
	{ .mapping = "[jit]", .function = "*.IL_STUB_*" },
	{ .mapping = "[jit]", .function = "stub *" },
	{ .mapping = "System.*.dll" }, { .mapping = "Microsoft.*.dll" },
	{ .mapping = "libcoreclr.so" }, { .mapping = "libclrjit.so" }, { .mapping = "libSystem.*.so" },
	{ .mapping = "libhostfxr.so" }, { .mapping = "libhostpolicy.so" },
	{},
};
/* clang-format on */

const struct wait_knowledge dotnet_waits = { rules, libraries };
