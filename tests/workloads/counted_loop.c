/* counted_loop N: for each line of input, runs N instructions and then prints an empty line. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define LOOP_INSTRUCTIONS 10

static void run_loop(uint64_t iterations)
{
#ifdef __aarch64__
	__asm__ volatile("1: .rept 8; nop; .endr; subs %0, %0, #1; b.ne 1b"
			 : "+r"(iterations)::"cc");
#else
	__asm__ volatile("1: .rept 8; nop; .endr; dec %0; jnz 1b" : "+r"(iterations)::"cc");
#endif
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	while (getchar() == '\n') {
		run_loop(strtoull(argv[1], NULL, 10) / LOOP_INSTRUCTIONS);
		puts("");
		fflush(stdout);
	}
	return 0;
}
