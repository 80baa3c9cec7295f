/* Preloaded, it makes uname() give $KERNEL_RELEASE as the kernel's release. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name)
{
	int r = syscall(SYS_uname, name);

	snprintf(name->release, sizeof(name->release), "%s", getenv("KERNEL_RELEASE"));
	return r;
}
