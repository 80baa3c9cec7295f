/* The C that gopher calls through cgo. */
#include <alloca.h>
#include <pthread.h>

void spin_in_c(void);
void call_back_into_go(void);
void nest_in_c(int depth);
void start_c_thread(void);

void spinInCallback(void);
void nestInGo(int depth);

/* Keeps an object on the stack, and the call before it from becoming a jump. */
static inline void use(const void *object)
{
	__asm__ volatile("" : : "r"(object) : "memory");
}

void spin_in_c(void)
{
	/* It overwrites the register in which Go keeps the current goroutine. */
#ifdef __aarch64__
	__asm__ volatile("mov x28, #1" : : : "x28");
#else
	__asm__ volatile("mov $1, %%r14" : : : "r14");
#endif
	for (long i = 0; i < 100000; i++)
		__asm__ volatile("" : "+r"(i));
}

__attribute__((noinline)) void call_back_into_go(void)
{
	spinInCallback();
	use(NULL);
}

/* Its frame can be found only if the walk gets C's frame pointer back from Go. */
void nest_in_c(int depth)
{
	const void *space = alloca(16 * depth + 16);

	if (depth)
		nestInGo(depth);
	use(space);
}

static void *run_c_thread(void *unused)
{
	call_back_into_go();
	return unused;
}

void start_c_thread(void)
{
	pthread_t thread;

	if (!pthread_create(&thread, NULL, run_c_thread, NULL))
		pthread_join(thread, NULL);
}
