/*
 * shapes SHAPE [DEPTH]: spins until it is killed, on a stack of a shape that is hard to unwind.
 * shapes tour: goes briefly through every shape and exits, for a test that follows each
 * instruction.
 */
#include <alloca.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shapes.h"
#include "workload.h"

static volatile bool forever = true;
static volatile long turns = 100000, depth = 3;

#define SPIN(work)    \
	do {          \
		work; \
	} while (forever)

/* Keeps an object on the stack. */
static inline void use(const void *object)
{
	__asm__ volatile("" : : "r"(object) : "memory");
}

FRAME void recurse(long levels)
{
	if (levels > 1)
		recurse(levels - 1);
	else
		SPIN(burn(turns));
}

FRAME void start_recursion(void)
{
	recurse(depth);
}

FRAME void spin_in_big_frame(void)
{
	char big[100000];

	use(big);
	SPIN(burn(turns));
}

/* It takes the frame pointer for itself, so its caller's is to be found on the stack. */
FRAME void spin_in_leaf(void)
{
	__asm__ volatile("" : : : CALLEE_SAVED);
	burn(turns);
}

FRAME void spin_after_alloca(void)
{
	use(alloca(1000 + depth));
	SPIN(spin_in_leaf());
}

/* Alignment, a variable size and arguments on the stack make gcc address the CFA indirectly. */
FRAME void spin_realigned(long a, long b, long c, long d, long e, long f, long g, long h)
{
	char aligned[64] __attribute__((aligned(256)));
	char variable[a + b + c + d + e + f + g + h];

	use(aligned);
	use(variable);
	SPIN(spin_in_leaf());
	if (!a)
		spin_realigned(1, b, c, d, e, f, g, h);
}

FRAME void realign(void)
{
	spin_realigned(1, 2, 3, 4, 5, 6, 7, depth);
}

FRAME void spin_in_handler(int signal)
{
	(void)signal;
	SPIN(burn(turns));
}

FRAME void raise_signal(int flags)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = spin_in_handler, .sa_flags = flags },
		  NULL);
	raise(SIGUSR1);
}

FRAME void signal_on_same_stack(void)
{
	raise_signal(0);
}

FRAME void signal_on_other_stack(void)
{
	/* It lies above the frames that are interrupted, so the walk has to step down. */
	char other[65536];

	sigaltstack(&(stack_t){ .ss_sp = other, .ss_size = sizeof(other) }, NULL);
	raise_signal(SA_ONSTACK);
	sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
}

FRAME void spin_in_vdso(void)
{
	SPIN(now_ns(CLOCK_MONOTONIC_COARSE); now_ns(CLOCK_MONOTONIC));
}

FRAME void spin_through_plt(void)
{
	SPIN(fileno(stdin));
}

FRAME void spin_in_syscall(void)
{
	SPIN(syscall(SYS_getppid));
}

FRAME void call_assembly(void)
{
	SPIN(spin_without_cfi(turns, spin_in_leaf));
}

typedef void generated(long, void (*)(void), volatile bool *);

static generated *generate(const char *start, const char *end)
{
	size_t size = end - start;
	char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (code == MAP_FAILED)
		err(1, "mmap");
	memcpy(code, start, size);
	__builtin___clear_cache(code, code + size);
	return (generated *)code;
}

FRAME void call_generated_code(void)
{
#ifdef __aarch64__
	/* There a frame record does not tell where its frame ends, so the caller needs one too. */
	use(__builtin_frame_address(0));
#endif
	generate(generated_code, generated_code_end)(turns, spin_in_leaf, &forever);
}

FRAME void call_stub(void)
{
	generated *stub = generate(stub_code, stub_code_end);

	SPIN(stub(turns, spin_in_leaf, NULL));
}

/* A walk that took this frame's record for the stub's would leave out two callers. */
FRAME void call_stub_from_record(void)
{
	use(alloca(1000 + depth));
	call_stub();
}

FRAME void *spin_in_thread(void *unused)
{
	SPIN(burn(turns));
	return unused;
}

FRAME void start_thread(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, spin_in_thread, NULL))
		errx(1, "cannot start a thread");
	pthread_join(thread, NULL);
}

/* vfork() keeps its return address in a register, since the child overwrites the stack. */
FRAME void start_child(void)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (!child)
		_exit(0);
	waitpid(child, NULL, 0);
}

static const struct {
	const char *name;
	void (*run)(void);
} shapes[] = {
	{ "recurse", start_recursion },
	{ "bigframe", spin_in_big_frame },
	{ "alloca", spin_after_alloca },
	{ "realigned", realign },
	{ "signal", signal_on_same_stack },
	{ "altstack", signal_on_other_stack },
	{ "vdso", spin_in_vdso },
	{ "plt", spin_through_plt },
	{ "syscall", spin_in_syscall },
	{ "nocfi", call_assembly },
	{ "jit", call_generated_code },
	{ "thread", start_thread },
	{ "stub", call_stub },
	{ "stub-in-record", call_stub_from_record },
};

int main(int argc, char **argv)
{
	const char *wanted = argc > 1 ? argv[1] : "";
	bool is_tour = strcmp(wanted, "tour") == 0;

	if (argc > 2)
		depth = strtol(argv[2], NULL, 10);
	if (is_tour) {
		forever = false;
		turns = 2;
		start_child();
	}
	for (size_t i = 0; i < sizeof(shapes) / sizeof(shapes[0]); i++)
		if (is_tour || strcmp(wanted, shapes[i].name) == 0)
			shapes[i].run();
	if (!is_tour)
		errx(2, "unknown shape \"%s\"", wanted);
	return 0;
}
