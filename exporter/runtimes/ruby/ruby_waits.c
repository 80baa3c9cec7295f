/*
 * What Ruby's frames say about a wait. The GVL, a Mutex, a Queue and a sleep are all the same
 * condition variable, and a stripped interpreter has no names for the functions between. So these
 * rules go by the method that the thread is in, and what none of them explains is the GVL.
 */
#include "exporter/runtimes/ruby/ruby_waits.h"

#define CONDITION_WAIT "*pthread_cond_*wait*"
#define IN_METHOD .is_innermost = true, .needs_kind = RUBY_KIND, .shares_site = true
#define GVL ROLE_LOCK, .detail = "GVL", .guards_its_file = true, .shares_site = true
/* Ruby 3.2 has these methods here, and we do not know their class. */
#define THREAD_SYNC .file = "<internal:thread_sync>"

/* clang-format off */
static const struct wait_rule rules[] = {
	/* All Ractors stop for a collection, and for little else. */
	{ "rb_ractor_sched_barrier_join", ROLE_GC, .needs_kind = RUBY_KIND },
	{ "rb_gc_vm_barrier", ROLE_GC, .needs_kind = RUBY_KIND },

	{ "Thread::Mutex#lock", ROLE_LOCK, IN_METHOD, .detail = "Mutex" },
	{ "Thread::Mutex#synchronize", ROLE_LOCK, IN_METHOD, .detail = "Mutex" },
	{ "Monitor#enter", ROLE_LOCK, IN_METHOD, .detail = "Monitor" },
	{ "Monitor#synchronize", ROLE_LOCK, IN_METHOD, .detail = "Monitor" },

	/* The sleep has ended, which only an interpreter with symbols can tell. */
	{ "gvl_acquire_common*", GVL, .needs_kind = RUBY_KIND },
	{ "thread_sched_to_running*", GVL, .needs_kind = RUBY_KIND },

	{ "Thread#join", ROLE_IDLE, IN_METHOD },
	{ "Thread#value", ROLE_IDLE, IN_METHOD },
	{ "Thread.stop", ROLE_NOT_LOCK, IN_METHOD },
	{ "Kernel?sleep", ROLE_NOT_LOCK, IN_METHOD },
	{ "Thread::Mutex#sleep", ROLE_NOT_LOCK, IN_METHOD },
	{ "Thread::ConditionVariable#wait", ROLE_NOT_LOCK, IN_METHOD },
	{ "Thread::*Queue#*", ROLE_NOT_LOCK, IN_METHOD },
	{ "Process*wait*", ROLE_NOT_LOCK, IN_METHOD },
	{ "Kernel?system", ROLE_NOT_LOCK, IN_METHOD },
	{ "Kernel?`", ROLE_NOT_LOCK, IN_METHOD },
	{ "*", ROLE_NOT_LOCK, IN_METHOD, THREAD_SYNC },
	{ "*", ROLE_NOT_LOCK, IN_METHOD, .file = "<internal:ractor>" },

	{ CONDITION_WAIT, GVL, .needs_kind = RUBY_KIND, .caller = "libruby*" },
	{ CONDITION_WAIT, GVL, .needs_kind = RUBY_KIND, .caller = "ruby*" },
	{},
};

static const struct library_pattern libraries[] = {
	{ .mapping = RUBY_MAPPING, .file = "" }, /* methods that are written in C */
	{ .file = "<internal:*" },
	{ .mapping = RUBY_MAPPING, .file = "*/lib/ruby/*", .unless_file = "*/gems/*" },
	{ .mapping = "libruby*" },
	{ .mapping = "ruby*" },
	{ .mapping = "monitor.so" }, { .mapping = "socket.so" }, { .mapping = "wait.so" },
	{},
};
/* clang-format on */

const struct wait_knowledge ruby_waits = { rules, libraries };
