/* Spins in code that is in no file, always at the same address. The tests write its names. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define ADDRESS ((void *)0x10000000)

/* With a frame pointer, counts its argument down to 0. */
#ifdef __aarch64__
static const unsigned int code[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400,
				     0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#else
static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
				      0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
#endif

int main(void)
{
	char *page = mmap(ADDRESS, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	if (page == MAP_FAILED)
		return 1;
	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	puts("ready");
	fflush(stdout);
	for (;;)
		((void (*)(long))page)(100000000);
}
