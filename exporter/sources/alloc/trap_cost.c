#include "exporter/sources/alloc/trap_cost.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "exporter/base/sorted.h"

#define ROUNDS 5
#define CALLS_PER_ROUND 100

/* The kernel emulates the first instruction of the one, and has to step through that of the other.
 */
void trap_emulated(void);
void trap_stepped(void);

#ifdef __aarch64__
#define EMULATED "b 1f\n1: ret\n"
#define STEPPED "mov x9, x0\nret\n"
#else
#define EMULATED "push %rbp\npop %rbp\nret\n"
#define STEPPED "mov %rdi, %rax\nret\n"
#endif

__asm__(".pushsection .text\n.balign 16\n"
	".globl trap_emulated, trap_stepped\n.hidden trap_emulated, trap_stepped\n"
	"trap_emulated:\n" EMULATED "trap_stepped:\n" STEPPED ".popsection");

/* Turns an address in the first object, which is the program, into an offset in its file. */
static int to_offset(struct dl_phdr_info *program, size_t size G_GNUC_UNUSED, void *data)
{
	uint64_t *place = data, address = *place - program->dlpi_addr;

	for (int i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &program->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			*place = address - segment->p_vaddr + segment->p_offset;
	}
	return 1;
}

static uint64_t time_calls(void (*function)(void))
{
	int64_t times_ns[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		times_ns[round] = -clock_thread_cpu_ns();
		for (int i = 0; i < CALLS_PER_ROUND; i++)
			function();
		times_ns[round] += clock_thread_cpu_ns();
	}
	qsort(times_ns, ROUNDS, sizeof(*times_ns), sorted_compare);
	return MAX(times_ns[ROUNDS / 2] / CALLS_PER_ROUND, 1);
}

int trap_cost_measure(struct uprobes *uprobes, int program_fd, struct trap_cost *ret,
		      struct error *err)
{
	uint64_t offsets[] = { (uintptr_t)trap_emulated, (uintptr_t)trap_stepped };
	AUTO_CLOSE int fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	struct uprobe_sites sites = { program_fd, fd, false, 2, offsets, (uint64_t[2]){} };

	for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++)
		dl_iterate_phdr(to_offset, &offsets[i]);

	int r = fd < 0 ? -errno : uprobes_attach(uprobes, getpid(), &sites, ret);

	if (r == 0)
		*ret = (struct trap_cost){ time_calls(trap_emulated), time_calls(trap_stepped) };
	uprobes_detach(uprobes, ret);
	return r < 0 ? uprobes_explain(err, r, "the daemon's own code, to time them") : 0;
}
