/* What CPython's frames say about a wait. The rules also hold for a stripped interpreter. */
#include "exporter/runtimes/python/python_waits.h"

#define CONDITION_WAIT "*pthread_cond_*wait*"
#define THREADING "*/threading.py"
#define PARK "_PyParkingLot_Park"
#define FREE_THREADED_UNNAMED "*python3.??t*+0x*"
#define PAUSE ROLE_GC, .detail = "stop the world", .shares_site = true
#define OBJECT_LOCK ROLE_LOCK, .detail = "object lock", .shares_site = true

/* clang-format off */
static const struct wait_rule rules[] = {
	/* Only the GIL uses a condition variable: Python's own locks are semaphores. */
	{ "take_gil", ROLE_LOCK, .detail = "GIL", .guards_its_file = true },
	{ "drop_gil", ROLE_LOCK, .detail = "GIL", .guards_its_file = true },
	{ CONDITION_WAIT, ROLE_LOCK, .detail = "GIL", .guards_its_file = true,
	  .caller = "python*" },
	{ CONDITION_WAIT, ROLE_LOCK, .detail = "GIL", .guards_its_file = true,
	  .caller = "libpython*" },

	/* With free threading, a pause parks each thread that wants to run Python. */
	{ "tstate_wait_attach*", PAUSE },
	{ PARK, PAUSE, .caller = "_PyThreadState_Attach*" },
	{ "stop_the_world*", PAUSE },
	{ "_PyEval_StopTheWorld*", PAUSE },
	/* Where the first two are inlined, or have no symbols. */
	{ PARK, PAUSE, .caller = "PyEval_RestoreThread" },
	{ PARK, PAUSE, .caller = "_Py_HandlePending" },
	{ FREE_THREADED_UNNAMED, PAUSE, .caller = "PyEval_RestoreThread" },
	{ "_PyCriticalSection*_BeginSlow*", OBJECT_LOCK },
	{ "_PyCriticalSection_Resume*", OBJECT_LOCK },

	/* Queues, events, semaphores and joins all sleep on a lock that nobody holds for work. */
	{ "*wait", ROLE_NOT_LOCK, .file = THREADING, .shares_site = true },
	{ "*_wait_for_tstate_lock", ROLE_IDLE, .file = THREADING, .shares_site = true },
	{ "*join", ROLE_IDLE, .file = THREADING, .shares_site = true },
	{ "_shutdown", ROLE_IDLE, .file = THREADING, .shares_site = true },
	{ "*get", ROLE_IDLE, .file = "*/multiprocessing/queues.py", .shares_site = true },
	{ "_queue_SimpleQueue_get*", .role = ROLE_NOT_LOCK },
	{ "PyThread_acquire_lock_timed*", ROLE_NOT_LOCK, .caller = "_queue.*" },
	{ PARK, ROLE_NOT_LOCK, .caller = "_queue.*" },
	{ "PyEvent_Wait*", ROLE_NOT_LOCK, .shares_site = true },
	/* This may be a pause too, so it has no detail. */
	{ PARK, ROLE_LOCK, .caller = FREE_THREADED_UNNAMED, .needs_kind = PYTHON_KIND,
	  .shares_site = true },
	{ "PyThread_acquire_lock_timed*", ROLE_LOCK, .detail = "Python lock",
	  .needs_kind = PYTHON_KIND,
	  .shares_site = true },
	{ PARK, ROLE_LOCK, .detail = "Python lock", .needs_kind = PYTHON_KIND,
	  .shares_site = true },

	/* A wait in a finalizer is that finalizer's, but samples here are the cause of a pause. */
	{ "gc_collect_main*", ROLE_NOT_LOCK, .collects = true },

	/* The event loop has called a task or a callback, which must not block. */
	{ "*_run", ROLE_WORK, .detail = "blocked event loop", .file = "*/asyncio/events.py" },
	{ "*do_GET", .role = ROLE_WORK },
	{ "*do_POST", .role = ROLE_WORK },
	{},
};

static const struct library_pattern libraries[] = {
	{ .file = "*/lib/python3*", .unless_file = "*-packages/*" },
	{ .file = "<frozen *" },
	{ .mapping = "python*" },
	{ .mapping = "libpython*" },
	{ .mapping = "*.cpython-3*" },
	{ .function = "PyThread_*" }, /* in a program that embeds the interpreter */
	{},
};
/* clang-format on */

const struct wait_knowledge python_waits = { rules, libraries };
