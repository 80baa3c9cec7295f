#define UNWIND_IMPLEMENTATION
#include "tests/unit/unwind_support.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exporter/unwind/table.h"
#include "tests/unit/unit.h"

struct binary binary_load(const char *path)
{
	struct binary binary;

	if (!g_file_get_contents(path, &binary.bytes, &binary.size, NULL))
		fail_msg("cannot read %s", path);
	return binary;
}

GBytes *binary_build_table(struct binary binary)
{
	GBytes *table = NULL;
	struct error err;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_memory(binary.bytes, binary.size);
	assert_int_equal(unwind_table_build(elf, &table, &err), 0);
	assert_true(unwind_table_is_valid(table));
	elf_end(elf);
	return table;
}

struct unwind_rule table_rule_at(GBytes *table, uint32_t offset)
{
	struct unwind_walk walk;

	unwind_find_rule(&walk, table, unwind_table_block(table, 0), offset);
	return walk.rule;
}

/* Returns the id of a mapped file. The vDSO is read from memory. */
static uint64_t find_file(struct tracee *tracee, const char *path, const struct unwind_code *code)
{
	struct binary binary = { .size = code->end - code->start };
	union unwind_block *blocks;
	size_t size;
	guint id;

	if (g_ptr_array_find_with_equal_func(tracee->paths, path, g_str_equal, &id))
		return id;
	if (path[0] == '/') {
		binary = binary_load(path);
	} else {
		binary.bytes = g_malloc(binary.size);
		assert_true(unwind_read(tracee, code->start, binary.bytes, binary.size));
	}
	blocks = g_bytes_unref_to_data(binary_build_table(binary), &size);
	blocks->header.file_id = tracee->paths->len;
	g_free(binary.bytes);
	g_ptr_array_add(tracee->tables, g_bytes_new_take(blocks, size));
	g_ptr_array_add(tracee->paths, g_strdup(path));
	return blocks->header.file_id;
}

static void read_mappings(struct tracee *tracee)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", tracee->pid);
	g_autofree char *text = binary_load(path).bytes;
	g_auto(GStrv) lines = g_strsplit(text, "\n", 0);

	g_array_set_size(tracee->mappings, 0);
	for (char **line = lines; **line; line++) {
		struct unwind_code code = {};
		char access[5];
		int name;

		sscanf(*line, "%llx-%llx %4s %llx %*s %*s %n", &code.start, &code.end, access,
		       &code.offset, &name);
		if (access[2] != 'x')
			continue;
		if ((*line)[name] == '/' || g_str_equal(*line + name, "[vdso]"))
			code.key = find_file(tracee, *line + name, &code);
		g_array_append_val(tracee->mappings, code);
	}
}

static bool unwind_read(void *env, __u64 address, void *ret, __u32 size_bytes)
{
	struct tracee *tracee = env;
	__u64 offset = address % sizeof(tracee->block), start = address - offset;

	if (!start || offset + size_bytes > sizeof(tracee->block))
		return pread(tracee->memory_fd, ret, size_bytes, address) == size_bytes;
	if (start != tracee->block_address &&
	    pread(tracee->memory_fd, tracee->block, sizeof(tracee->block), start) <= 0)
		return false;
	tracee->block_address = start;
	memcpy(ret, tracee->block + offset, size_bytes);
	return true;
}

static bool find_known_code(const struct tracee *tracee, __u64 address, struct unwind_code *ret)
{
	for (guint i = 0; i < tracee->mappings->len; i++) {
		*ret = g_array_index(tracee->mappings, struct unwind_code, i);
		if (address >= ret->start && address < ret->end)
			return true;
	}
	return false;
}

static bool unwind_find_code(void *env, __u64 address, struct unwind_code *ret)
{
	if (find_known_code(env, address, ret))
		return true;
	read_mappings(env);
	return find_known_code(env, address, ret);
}

static void *unwind_find_table(void *env, __u64 key)
{
	return ((struct tracee *)env)->tables->pdata[key];
}

static const union unwind_block *unwind_table_block(void *table, __u32 index)
{
	size_t size;
	const union unwind_block *blocks = g_bytes_get_data(table, &size);

	return index < size / sizeof(*blocks) ? &blocks[index] : NULL;
}

struct tracee *tracee_start(const char *command)
{
	g_auto(GStrv) arguments = g_strsplit(command, " ", 0);
	struct tracee *tracee = g_new0(struct tracee, 1);
	g_autofree char *memory = NULL;
	int status;

	tracee->pid = fork();
	if (!tracee->pid) {
		setpgid(0, 0);
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execve(arguments[0], arguments, (char *[]){ NULL });
		_exit(127);
	}
	assert_int_equal(waitpid(tracee->pid, &status, 0), tracee->pid);
	assert_true(WIFSTOPPED(status));
	ptrace(PTRACE_SETOPTIONS, tracee->pid, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE);

	memory = g_strdup_printf("/proc/%d/mem", tracee->pid);
	tracee->memory_fd = open(memory, O_RDWR | O_CLOEXEC);
	tracee->mappings = g_array_new(false, false, sizeof(struct unwind_code));
	tracee->tables = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	tracee->paths = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(tracee->tables, unwind_table_empty());
	g_ptr_array_add(tracee->paths, g_strdup(""));
	return tracee;
}

void tracee_free(struct tracee *tracee)
{
	if (waitpid(tracee->pid, NULL, WNOHANG) >= 0)
		kill(tracee->pid, SIGKILL);
	while (waitpid(-tracee->pid, NULL, __WALL) > 0)
		continue;
	close(tracee->memory_fd);
	g_array_unref(tracee->mappings);
	g_ptr_array_unref(tracee->tables);
	g_ptr_array_unref(tracee->paths);
	g_free(tracee);
}

void tracee_run_to_entry(struct tracee *tracee)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/auxv", tracee->pid);
	g_autofree Elf64_auxv_t *vector = (Elf64_auxv_t *)binary_load(path).bytes;
	const Elf64_auxv_t *entry = vector;
	const size_t rip_offset = 16 * sizeof(long); /* in struct user_regs_struct */
	uint8_t first, breakpoint = 0xcc;

	while (entry->a_type != AT_ENTRY)
		entry++;
	assert_int_equal(pread(tracee->memory_fd, &first, 1, entry->a_un.a_val), 1);
	assert_int_equal(pwrite(tracee->memory_fd, &breakpoint, 1, entry->a_un.a_val), 1);
	ptrace(PTRACE_CONT, tracee->pid, 0, 0);
	assert_int_equal(waitpid(tracee->pid, NULL, 0), tracee->pid);
	assert_int_equal(pwrite(tracee->memory_fd, &first, 1, entry->a_un.a_val), 1);
	assert_int_equal(ptrace(PTRACE_POKEUSER, tracee->pid, rip_offset, entry->a_un.a_val), 0);
}

void tracee_read_registers(pid_t thread, struct unwind_walk *walk)
{
	struct user_regs_struct r;
	struct iovec buffer = { &r, sizeof(r) };

	assert_int_equal(ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &buffer), 0);
#ifdef UNWIND_ARM64
	memcpy(walk->registers, r.regs, sizeof(r.regs));
	walk->registers[UNWIND_SP] = r.sp;
	walk->pc = r.pc;
#else
	memcpy(walk->registers,
	       (__u64[UNWIND_REGISTERS]){ r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp,
					  r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15 },
	       sizeof(walk->registers));
	walk->pc = r.rip;
#endif
}

void tracee_walk(struct tracee *tracee, pid_t thread, struct unwind_walk *ret)
{
	tracee_read_registers(thread, ret);
	tracee->block_address = 0;
	unwind_begin(ret);
	for (int i = 0; i < UNWIND_MAX_STEPS && ret->status == UNWIND_GOING; i++)
		unwind_step(ret, tracee);
}

const char *tracee_frame_path(const struct tracee *tracee, uint64_t frame)
{
	return tracee->paths->pdata[frame & FRAME_ANONYMOUS ? 0 : frame >> 32];
}

uint64_t tracee_frame_address(const struct tracee *tracee, uint64_t frame)
{
	for (guint i = 0; i < tracee->mappings->len; i++) {
		struct unwind_code code = g_array_index(tracee->mappings, struct unwind_code, i);

		if (code.key == frame >> 32 &&
		    (uint32_t)frame - code.offset < code.end - code.start)
			return code.start + (uint32_t)frame - code.offset;
	}
	return frame & ~FRAME_ANONYMOUS;
}

void tracee_print_walk(const struct tracee *tracee, const struct unwind_walk *walk)
{
	print_message("status %u:", walk->status);
	for (__u32 i = 0; i < MIN(walk->n_frames, 12); i++)
		print_message(" %s+%#x", basename(tracee_frame_path(tracee, walk->frames[i])),
			      (uint32_t)walk->frames[i]);
	print_message("\n");
}

static bool is_running(pid_t pid, pid_t thread)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/stat", pid, thread);
	g_autofree char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) && strstr(text, ") R ");
}

/* Sends SIGSTOP to each thread that is running. */
static void interrupt(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);

	for (const char *name; (name = g_dir_read_name(threads));) {
		pid_t thread = strtol(name, NULL, 10);

		if (is_running(pid, thread))
			tgkill(pid, thread, SIGSTOP);
	}
}

void tracee_sample(struct tracee *tracee, bool (*visit)(struct tracee *, pid_t thread, void *data),
		   void *data)
{
	ptrace(PTRACE_CONT, tracee->pid, 0, 0);
	for (;;) {
		int status, signal;
		pid_t thread;

		g_usleep(200);
		interrupt(tracee->pid);
		/* A program that signals itself would always have another stop to report. */
		for (int i = 0;
		     i < 3 && (thread = waitpid(-tracee->pid, &status, __WALL | WNOHANG)) > 0;
		     i++) {
			assert_true(WIFSTOPPED(status));
			signal = WSTOPSIG(status);
			if (signal == SIGSTOP && !visit(tracee, thread, data))
				return;
			ptrace(PTRACE_CONT, thread, 0,
			       signal == SIGSTOP || signal == SIGTRAP ? 0 : signal);
		}
	}
}

void tracee_step(pid_t thread, int signal)
{
	int status;

	ptrace(PTRACE_SINGLESTEP, thread, 0, signal);
	assert_int_equal(waitpid(thread, &status, __WALL), thread);
	assert_true(WIFSTOPPED(status));
}
