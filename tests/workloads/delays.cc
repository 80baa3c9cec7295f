/*
 * delays MODE TIMES MS: the main thread is held up TIMES times for MS milliseconds. It prints the
 * seconds that each wait took, and then stays until it is killed.
 *
 *   mutex, shared_mutex   another thread holds that lock
 *   latch                 the same, with a home-made lock whose waiters sleep and try again
 *   reply                 a server that otherwise answers at once is slow
 */
#include <arpa/inet.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

#include "workload.h"

static std::mutex mutex;
static std::shared_mutex shared_mutex;
static std::atomic<bool> is_held;
static std::string mode;
static std::chrono::milliseconds delay;

FRAME void poll_latch()
{
	while (is_held)
		usleep(20000);
}

FRAME void read_table()
{
	if (mode == "mutex")
		std::lock_guard lock(mutex);
	else if (mode == "shared_mutex")
		std::shared_lock lock(shared_mutex);
	else
		poll_latch();
	is_held = false;
}

static void hold_locks()
{
	std::scoped_lock lock(mutex, shared_mutex);

	is_held = true;
	std::this_thread::sleep_for(delay);
	is_held = false;
}

static void serve(int listener)
{
	int client = accept(listener, nullptr, nullptr);
	char request;

	pthread_setname_np(pthread_self(), "server");
	while (read(client, &request, 1) == 1) {
		std::this_thread::sleep_for(request == 's' ? delay : std::chrono::milliseconds(1));
		if (write(client, &request, 1) != 1)
			break;
	}
}

static int connect_to_server()
{
	sockaddr_in address = {};
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0), server = socket(AF_INET, SOCK_STREAM, 0);

	address.sin_family = AF_INET;
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	if (bind(listener, (sockaddr *)&address, size) || listen(listener, 1) ||
	    getsockname(listener, (sockaddr *)&address, &size) ||
	    connect(server, (sockaddr *)&address, size))
		exit(1);
	std::thread(serve, listener).detach();
	return server;
}

/* Returns how long the reply took. */
FRAME int64_t ask_server(int server, char request)
{
	int64_t start_ns = now_ns(CLOCK_MONOTONIC);

	if (write(server, &request, 1) != 1 || read(server, &request, 1) != 1)
		exit(1);
	return now_ns(CLOCK_MONOTONIC) - start_ns;
}

static int64_t wait_for_reply()
{
	static int server = connect_to_server();
	int64_t length_ns = 0;

	for (int i = 0; i <= 300; i++)
		length_ns = ask_server(server, i == 300 ? 's' : 'q');
	return length_ns;
}

static int64_t wait_for_lock()
{
	std::thread holder(hold_locks);

	while (!is_held)
		std::this_thread::yield();

	int64_t start_ns = now_ns(CLOCK_MONOTONIC);

	read_table();

	int64_t length_ns = now_ns(CLOCK_MONOTONIC) - start_ns;

	holder.join();
	return length_ns;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	mode = argv[1];
	delay = std::chrono::milliseconds(std::stoi(argv[3]));
	setvbuf(stdout, nullptr, _IOLBF, 0);
	for (int times = std::stoi(argv[2]); times > 0; times--) {
		printf("%.6f\n", (mode == "reply" ? wait_for_reply() : wait_for_lock()) / 1e9);
		std::this_thread::sleep_for(std::chrono::milliseconds(10));
	}
	pause();
}
