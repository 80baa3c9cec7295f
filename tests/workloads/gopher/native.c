/* The C that gopher calls through cgo. */
void spin_in_c(void);
void call_back_into_go(void);
void spinInCallback(void);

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

void call_back_into_go(void)
{
	spinInCallback();
}
