/*
 * acts ACT...: does these in order, and exits.
 *
 *   first, second   burns a fifth of a second in first_act() or second_act()
 *   brief           burns 2 ms in brief_act()
 *   pause           prints a line, and waits for one
 *   sleep           sleeps in last_act() until it is killed
 *   open PATH       loads a library
 *   call FUNCTION   burns a fifth of a second in that library's function
 *   close           unloads it
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

#define ACT_NS 200000000

FRAME void first_act(void)
{
	burn_for(ACT_NS);
}

FRAME void second_act(void)
{
	burn_for(ACT_NS + 1);
}

FRAME void brief_act(void)
{
	burn_for(ACT_NS / 100);
}

FRAME void last_act(void)
{
	for (;;)
		pause();
}

int main(int argc, char **argv)
{
	void *library = NULL;

	for (char **act = argv + 1; act < argv + argc; act++) {
		if (strcmp(*act, "first") == 0)
			first_act();
		else if (strcmp(*act, "second") == 0)
			second_act();
		else if (strcmp(*act, "brief") == 0)
			brief_act();
		else if (strcmp(*act, "pause") == 0 && puts("ready") && fflush(stdout) == 0)
			getchar();
		else if (strcmp(*act, "sleep") == 0)
			last_act();
		else if (strcmp(*act, "open") == 0)
			library = dlopen(*++act, RTLD_NOW);
		else if (strcmp(*act, "call") == 0 && library)
			((void (*)(int64_t))dlsym(library, *++act))(ACT_NS);
		else if (strcmp(*act, "close") != 0 || !library || dlclose(library) != 0)
			return 1;
	}
	return 0;
}
