/*
 * characters NAME...: runs the named functions by turns until it is killed, and prints a line once
 * it has begun. Each has a character that a performance counter should recognise.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workload.h"

#define CHAIN_LINKS (1 << 22) /* 256 MB, beyond what one core has of any cache */
#define FRESH_PAGES 64

struct link {
	struct link *next;
} __attribute__((aligned(64)));

static uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return *state >> 33;
}

/* One cycle through all the links, in an order that no prefetcher can follow. */
static struct link *make_chain(uint64_t *state)
{
	struct link *links = aligned_alloc(sizeof(*links), CHAIN_LINKS * sizeof(*links));

	if (!links)
		exit(1);
	links[0].next = links;
	for (size_t i = 1; i < CHAIN_LINKS; i++) {
		struct link *before = &links[next_random(state) % i];

		links[i].next = before->next;
		before->next = &links[i];
	}
	return links;
}

FRAME struct link *chase(struct link *link)
{
	for (int i = 0; i < 20000; i++)
		link = link->next;
	return link;
}

FRAME void add(void)
{
	uint64_t a = 0, b = 0, c = 0;

	for (uint64_t i = 0; i < 2000000; i++) {
		a += i, b += i, c += i;
		__asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c));
	}
}

FRAME uint64_t guess(uint64_t state)
{
	for (int i = 0; i < 200000; i++) {
		state = state * 6364136223846793005 + 1442695040888963407;
		if (state >> 63)
			__asm__ volatile("nop");
	}
	return state;
}

FRAME void touch(void)
{
	size_t page = getpagesize();
	volatile char *fresh = mmap(NULL, FRESH_PAGES * page, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; i < FRESH_PAGES; i++)
		fresh[i * page] = 1;
	munmap((void *)fresh, FRESH_PAGES * page);
}

int main(int argc, char **argv)
{
	uint64_t state = 1;
	struct link *link = NULL;

	for (int i = 1; i < argc && !link; i++)
		if (strcmp(argv[i], "chase") == 0)
			link = make_chain(&state);
	puts("begun");
	fflush(stdout);

	for (int i = 1; i < argc; i = i % (argc - 1) + 1) {
		if (link && strcmp(argv[i], "chase") == 0)
			link = chase(link);
		else if (strcmp(argv[i], "add") == 0)
			add();
		else if (strcmp(argv[i], "guess") == 0)
			state = guess(state);
		else if (strcmp(argv[i], "touch") == 0)
			touch();
		else
			break;
	}
	return 2;
}
