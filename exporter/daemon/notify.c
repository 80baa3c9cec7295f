#include "exporter/daemon/notify.h"

#include <glib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/log.h"

void notify_manager(const char *state)
{
	const char *name = g_getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (!name || !*name)
		return;

	size_t length = strlen(name);

	if (length > sizeof(address.sun_path)) {
		log_warn("NOTIFY_SOCKET is too long for the name of a socket");
		return;
	}
	memcpy(address.sun_path, name, length);
	if (*name == '@')
		address.sun_path[0] = '\0';

	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || sendto(fd, state, strlen(state), 0, (struct sockaddr *)&address,
			     offsetof(struct sockaddr_un, sun_path) + length) < 0)
		log_warn("cannot send %s to the service manager at %s: %m", state, name);
}
