#include "exporter/sources/offcpu/syscalls.h"

#include <sys/syscall.h>

#define END (-1)
#define CALLS(...) ((const short[]){ __VA_ARGS__, END })

/* Newer than Debian 12's headers. From here on, every architecture has the same numbers. */
#define NUMBER_FUTEX_WAIT 455

static const struct {
	__u8 class;
	const short *numbers;
} groups[] = {
	{ SYSCALL_FUTEX, CALLS(SYS_futex) },
	{ SYSCALL_RESTART, CALLS(SYS_restart_syscall) },
	{ SYSCALL_TRANSFER,
	  CALLS(SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv,
		SYS_pwritev, SYS_preadv2, SYS_pwritev2, SYS_sendfile, SYS_splice, SYS_vmsplice,
		SYS_tee, SYS_copy_file_range) },
	{ SYSCALL_REASON + REASON_LOCK, CALLS(SYS_flock, SYS_fcntl) },
	{ SYSCALL_REASON + REASON_PARK,
	  CALLS(SYS_futex_waitv, NUMBER_FUTEX_WAIT, SYS_semop, SYS_semtimedop) },
	/* These wait for the journal's thread without being marked as waiting for I/O. */
	{ SYSCALL_SYNC, CALLS(SYS_fsync, SYS_fdatasync, SYS_syncfs, SYS_sync_file_range) },
	{ SYSCALL_REASON + REASON_DISK, CALLS(SYS_sync, SYS_msync) },
	{ SYSCALL_SOCKET, CALLS(SYS_connect, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_sendto,
				SYS_sendmsg, SYS_sendmmsg) },
	{ SYSCALL_POLL_ARRAY, CALLS(SYS_ppoll) },
	{ SYSCALL_REASON + REASON_IO,
	  CALLS(SYS_msgrcv, SYS_msgsnd, SYS_mq_timedreceive, SYS_mq_timedsend) },
	{ SYSCALL_EPOLL, CALLS(SYS_epoll_pwait, SYS_epoll_pwait2) },
	{ SYSCALL_REASON + REASON_POLL,
	  CALLS(SYS_pselect6, SYS_accept, SYS_accept4, SYS_io_uring_enter, SYS_io_getevents,
		SYS_io_pgetevents) },
	{ SYSCALL_REASON + REASON_SLEEP,
	  CALLS(SYS_nanosleep, SYS_clock_nanosleep, SYS_wait4, SYS_waitid, SYS_rt_sigsuspend,
		SYS_rt_sigtimedwait) },
#ifdef __x86_64__
	{ SYSCALL_EPOLL, CALLS(SYS_epoll_wait) },
	{ SYSCALL_REASON + REASON_POLL, CALLS(SYS_select) },
	{ SYSCALL_POLL_ARRAY, CALLS(SYS_poll) },
	{ SYSCALL_REASON + REASON_SLEEP, CALLS(SYS_pause, SYS_vfork) },
#endif
};

void syscalls_classify(__u8 ret_classes[MAX_SYSCALLS])
{
	for (unsigned int i = 0; i < sizeof(groups) / sizeof(groups[0]); i++)
		for (const short *number = groups[i].numbers; *number != END; number++)
			ret_classes[*number] = groups[i].class;
}
