#include "exporter/web/connections.h"

#include <glib.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "exporter/base/clock.h"
#include "exporter/base/heap.h"
#include "exporter/base/log.h"

#define MAX_CONNECTIONS 1024
#define HEAD_SECONDS 10
#define BODY_SECONDS 30
/* Above the usual scrape intervals, so that Prometheus keeps its connection. */
#define IDLE_SECONDS 75

/* These count what all other connections hold, so one large reply alone is never in the way. */
#define MAX_HELD_MB 64
#define CROWDED_MB 16
#define CROWDED_STALL_SECONDS 2
/* Not counted, so that a probe or a small scrape is never dropped for its memory. */
#define SMALL_BYTES (32 << 10)

/* The kernel would otherwise queue megabytes for each client that does not read. */
#define MAX_UNSENT_BYTES (128 << 10)
#define CROWD_CONNECTIONS 32
#define LOG_INTERVAL_NS (600 * NS_PER_SECOND)

struct connection {
	struct connections *all;
	int fd;
	enum connection_phase phase;
	int64_t progress_ns, deadline_ns;
	size_t held_bytes;
	GList link; /* has no data once the connection has been dropped */
};

struct connections {
	bool tls;
	unsigned int limit;
	GThread *watchdog;

	GMutex lock;
	GCond wake;
	GQueue queue;		  /* by their last progress, the earliest first */
	unsigned int peak_length; /* since the heap was last trimmed */
	size_t held_bytes;
	int64_t wake_ns;
	int64_t quiet_until_ns;
	bool closing;
};

static void forget(struct connection *connection)
{
	g_queue_unlink(&connection->all->queue, &connection->link);
	connection->all->held_bytes -= connection->held_bytes;
	connection->link.data = NULL;
}

static void drop(struct connection *connection, const char *status, const char *cause)
{
	const struct linger discard_unsent = { .l_onoff = 1 };

	if (connection->phase == CONNECTION_REPLY) {
		setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &discard_unsent,
			   sizeof(discard_unsent));
	} else if (connection->phase != CONNECTION_IDLE && !connection->all->tls) {
		g_autofree char *reply = g_strdup_printf(
			"HTTP/1.1 %s\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n\r\n%s\n",
			status, strlen(cause) + 1, cause);

		send(connection->fd, reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	shutdown(connection->fd, SHUT_RDWR);
	forget(connection);
}

G_GNUC_PRINTF(2, 3) static void make_room(struct connection *connection, const char *format, ...)
{
	int64_t now_ns = clock_monotonic_ns();
	va_list args;

	va_start(args, format);
	g_autofree char *cause = g_strdup_vprintf(format, args);
	va_end(args);

	if (now_ns >= connection->all->quiet_until_ns) {
		log_warn("closing the slowest HTTP connections: %s", cause);
		connection->all->quiet_until_ns = now_ns + LOG_INTERVAL_NS;
	}
	drop(connection, "503 Service Unavailable", cause);
}

static bool others_hold(const struct connection *connection, size_t megabytes)
{
	return connection->held_bytes &&
	       connection->all->held_bytes - connection->held_bytes > megabytes << 20;
}

static void limit_memory(struct connections *all)
{
	for (GList *link = all->queue.head, *next; link && all->held_bytes > MAX_HELD_MB << 20;
	     link = next) {
		struct connection *connection = link->data;

		next = link->next;
		if (others_hold(connection, MAX_HELD_MB))
			make_room(connection,
				  "bodies and replies under way are at the limit of %dMB",
				  MAX_HELD_MB);
		else if (connection->held_bytes)
			return;
	}
}

static void limit_number(struct connections *all)
{
	for (GList *link = all->queue.head, *next; link && all->queue.length > all->limit;
	     link = next) {
		struct connection *connection = link->data;

		next = link->next;
		if (connection->phase != CONNECTION_HANDLER)
			make_room(connection, "%u connections are open, which is the limit",
				  all->limit);
	}
}

static int64_t due_ns(const struct connection *connection)
{
	int64_t stalled_ns = connection->progress_ns + CROWDED_STALL_SECONDS * NS_PER_SECOND;

	return MIN(connection->deadline_ns,
		   others_hold(connection, CROWDED_MB) ? stalled_ns : INT64_MAX);
}

static void expire(struct connection *connection, int64_t now_ns)
{
	if (now_ns < connection->deadline_ns) {
		make_room(
			connection,
			"no progress for %d s, with more than %dMB of bodies and replies under way",
			CROWDED_STALL_SECONDS, CROWDED_MB);
		return;
	}

	bool body = connection->phase == CONNECTION_BODY;
	g_autofree char *cause =
		g_strdup_printf("the %s did not arrive within the limit of %d s",
				body ? "body" : "headers", body ? BODY_SECONDS : HEAD_SECONDS);

	drop(connection, "408 Request Timeout", cause);
}

static void *watch(void *data)
{
	struct connections *all = data;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&all->lock);

	while (!all->closing) {
		int64_t now_ns = clock_monotonic_ns();

		all->wake_ns = INT64_MAX;
		for (GList *link = all->queue.head, *next; link; link = next) {
			next = link->next;
			if (due_ns(link->data) <= now_ns)
				expire(link->data, now_ns);
			else
				all->wake_ns = MIN(all->wake_ns, due_ns(link->data));
		}
		g_cond_wait_until(&all->wake, &all->lock, all->wake_ns / NS_PER_US + 1);
	}
	return NULL;
}

struct connections *connections_new(bool tls)
{
	struct connections *all = g_new0(struct connections, 1);

	all->tls = tls;
	/* Clients must not take the descriptors that collectors and the history need. */
	all->limit = MIN(MAX_CONNECTIONS, sysconf(_SC_OPEN_MAX) / 2);
	g_mutex_init(&all->lock);
	g_cond_init(&all->wake);
	all->watchdog = g_thread_new("http-deadlines", watch, all);
	return all;
}

void connections_free(struct connections *all)
{
	if (!all)
		return;
	g_mutex_lock(&all->lock);
	all->closing = true;
	g_cond_signal(&all->wake);
	g_mutex_unlock(&all->lock);
	g_thread_join(all->watchdog);
	g_cond_clear(&all->wake);
	g_mutex_clear(&all->lock);
	g_free(all);
}

unsigned int connections_limit(const struct connections *all)
{
	return all->limit;
}

static int64_t deadline_of(const struct connection *connection, enum connection_phase phase,
			   int64_t now_ns)
{
	switch (phase) {
	case CONNECTION_HEAD:
		return now_ns + HEAD_SECONDS * NS_PER_SECOND;
	case CONNECTION_BODY:
		return connection->phase == phase ? connection->deadline_ns :
						    now_ns + BODY_SECONDS * NS_PER_SECOND;
	case CONNECTION_HANDLER:
		return INT64_MAX;
	default:
		return now_ns + IDLE_SECONDS * NS_PER_SECOND;
	}
}

/* Puts a connection that is not in the queue at its end. */
static void enqueue(struct connection *connection, enum connection_phase phase, size_t held_bytes)
{
	struct connections *all = connection->all;
	bool grew = held_bytes > connection->held_bytes;

	connection->progress_ns = clock_monotonic_ns();
	connection->deadline_ns = deadline_of(connection, phase, connection->progress_ns);
	connection->phase = phase;
	connection->held_bytes = held_bytes;
	connection->link.data = connection;
	g_queue_push_tail_link(&all->queue, &connection->link);
	all->peak_length = MAX(all->peak_length, all->queue.length);
	all->held_bytes += held_bytes;

	if (due_ns(connection) < all->wake_ns || (grew && all->held_bytes > CROWDED_MB << 20))
		g_cond_signal(&all->wake);
	limit_memory(all);
	limit_number(all);
}

struct connection *connection_add(struct connections *all, int fd)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&all->lock);
	struct connection *connection = g_new0(struct connection, 1);

	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ MAX_UNSENT_BYTES }, sizeof(int));
	connection->all = all;
	connection->fd = fd;
	enqueue(connection, CONNECTION_HEAD, 0);
	return connection;
}

void connection_remove(struct connection *connection)
{
	struct connections *all = connection->all;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&all->lock);

	if (connection->link.data)
		forget(connection);
	g_free(connection);
	if (all->peak_length >= CROWD_CONNECTIONS && all->queue.length < all->peak_length / 8) {
		all->peak_length = all->queue.length;
		heap_trim();
	}
}

void connection_advance(struct connection *connection, enum connection_phase phase,
			size_t held_bytes)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&connection->all->lock);

	if (!connection->link.data)
		return;
	forget(connection);
	enqueue(connection, phase,
		phase == CONNECTION_HANDLER || held_bytes <= SMALL_BYTES ? 0 : held_bytes);
}
