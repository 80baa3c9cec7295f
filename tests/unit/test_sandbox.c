#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exporter/worker/sandbox.h"

/* Runs `call` in a confined child, and returns its errno, or 0 if it succeeded. */
static int errno_in_sandbox(long (*call)(void))
{
	struct error err;
	pid_t child = fork();
	int status;

	if (child == 0) {
		if (sandbox_enter(&err) < 0)
			_exit(255);
		_exit(call() == -1 ? errno : 0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

static long open_a_path(void)
{
	return open("/dev/null", O_RDONLY);
}

static long make_a_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM, 0);
}

static long signal_its_own_group(void)
{
	return kill(0, 0);
}

/* These name nothing that exists, so only the filter can make them fail with EPERM. */
static long trace_a_process(void)
{
	return ptrace(PTRACE_SEIZE, -1, NULL, NULL);
}

static long write_to_a_process(void)
{
	struct iovec byte = { &(char){ 0 }, 1 };

	return process_vm_writev(-1, &byte, 1, &byte, 1, 0);
}

static long remove_a_file(void)
{
	return unlink("");
}

static long truncate_a_file(void)
{
	return truncate("", 0);
}

static long map(size_t size_bytes, int flags)
{
	return (long)mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

static long map_within_the_cap(void)
{
	return map(SANDBOX_MEMORY_BYTES / 2, MAP_PRIVATE);
}

static long map_over_the_cap(void)
{
	return map(SANDBOX_MEMORY_BYTES, MAP_PRIVATE);
}

static long map_shared(void)
{
	return map(4096, MAP_SHARED);
}

UNIT_TEST(it_cannot_open_connect_or_signal)
{
	assert_int_equal(errno_in_sandbox(open_a_path), EPERM);
	assert_int_equal(errno_in_sandbox(make_a_socket), EPERM);
	assert_int_equal(errno_in_sandbox(signal_its_own_group), EPERM);
}

UNIT_TEST(it_cannot_touch_the_daemon_or_its_files_even_as_the_same_user)
{
	assert_int_equal(errno_in_sandbox(trace_a_process), EPERM);
	assert_int_equal(errno_in_sandbox(write_to_a_process), EPERM);
	assert_int_equal(errno_in_sandbox(remove_a_file), EPERM);
	assert_int_equal(errno_in_sandbox(truncate_a_file), EPERM);
}

UNIT_TEST(its_memory_is_capped)
{
	if (SANITIZED) {
		print_message("a sanitizer needs more memory than the cap\n");
		skip();
	}
	assert_int_equal(errno_in_sandbox(map_within_the_cap), 0);
	assert_int_equal(errno_in_sandbox(map_over_the_cap), ENOMEM);
	assert_int_equal(errno_in_sandbox(map_shared), EPERM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_cannot_open_connect_or_signal),
		cmocka_unit_test(it_cannot_touch_the_daemon_or_its_files_even_as_the_same_user),
		cmocka_unit_test(its_memory_is_capped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
