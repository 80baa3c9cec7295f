/* What Ruby does not export, we find from the exported functions that use it. */
#include "exporter/runtimes/ruby/ruby_file.h"

#include <errno.h>

#include "exporter/runtimes/eval_loop.h"
#include "exporter/unwind/cfi.h"
#include "exporter/unwind/instruction.h"

#define MAX_FUNCTION_BYTES (256 << 10)
#define MAX_CALLEES 64
/* The eval loop has one after each of its two hundred instructions. */
#define MIN_COMPUTED_JUMPS 50
/* How much of a stripped file's TLS a walk searches. Ruby 4.0 has 136 bytes. */
#define MAX_TLS_BYTES 512
/* The table of symbols starts out empty but for its first field, the last predefined id. */
#define MIN_PREDEFINED_IDS 200
#define MAX_PREDEFINED_IDS 400

struct search {
	const struct elf_file *file;
	struct image image;
	struct cfi cfi;
};

/* Returns the function that starts there. It has no size if there is none. */
static GElf_Sym function_at(const struct search *search, uint64_t address)
{
	const struct cfi_function *found = cfi_find_function(search->cfi.functions, address);

	if (!found || found->start != address || found->size > MAX_FUNCTION_BYTES)
		return (GElf_Sym){};
	return (GElf_Sym){ .st_value = address, .st_size = found->size };
}

static struct reader code_of(const struct search *search, const GElf_Sym *function)
{
	struct reader code = image_at(&search->image, function->st_value);

	code.left = MIN(code.left, MIN(function->st_size, MAX_FUNCTION_BYTES));
	return code;
}

/* Returns the functions that this one calls or jumps to directly, as GElf_Sym. */
static GArray *list_callees(const struct search *search, const GElf_Sym *function)
{
	GArray *callees = g_array_new(false, false, sizeof(GElf_Sym));
	struct reader code = code_of(search, function);

	while (code.left && !code.failed && callees->len < MAX_CALLEES) {
		struct instruction instruction = instruction_read(&search->image.machine, &code);

		if (instruction.flow != FLOW_CALL && instruction.flow != FLOW_JUMP)
			continue;

		GElf_Sym callee = function_at(search, instruction.target);

		if (callee.st_size)
			g_array_append_val(callees, callee);
	}
	return callees;
}

static bool is_eval_loop(const struct search *search, const GElf_Sym *function)
{
	struct reader code = code_of(search, function);
	unsigned int n_jumps = 0;

	while (code.left && !code.failed && n_jumps < MIN_COMPUTED_JUMPS)
		n_jumps +=
			instruction_read(&search->image.machine, &code).flow == FLOW_COMPUTED_JUMP;
	return n_jumps == MIN_COMPUTED_JUMPS;
}

/* The eval loop is by far the largest function that rb_vm_exec() calls. */
static bool find_loop_in(const struct search *search, const GElf_Sym *entry, GElf_Sym *ret)
{
	g_autoptr(GArray) callees = list_callees(search, entry);

	*ret = (GElf_Sym){};
	for (guint i = 0; i < callees->len; i++)
		if (g_array_index(callees, GElf_Sym, i).st_size > ret->st_size)
			*ret = g_array_index(callees, GElf_Sym, i);
	return is_eval_loop(search, ret);
}

/* Finds rb_vm_exec(), which is hidden from 3.3, and vm_exec_core(). */
static bool find_functions(const struct search *search, GElf_Sym *ret_entry, GElf_Sym *ret_loop)
{
	GElf_Sym caller;

	if (defined_symbol(search->file, "rb_vm_exec", ret_entry))
		return defined_symbol(search->file, "vm_exec_core", ret_loop) ||
		       find_loop_in(search, ret_entry, ret_loop);
	if (!defined_symbol(search->file, "rb_iseq_eval", &caller))
		return false;

	g_autoptr(GArray) callees = list_callees(search, &caller);

	for (guint i = 0; i < callees->len; i++) {
		*ret_entry = g_array_index(callees, GElf_Sym, i);
		if (find_loop_in(search, ret_entry, ret_loop))
			return true;
	}
	return false;
}

static bool is_symbol_table(const struct search *search, const GElf_Shdr *data, uint64_t address)
{
	if (address % 8 || address - data->sh_addr >= data->sh_size)
		return false;

	struct reader table = image_at(&search->image, address);
	uint64_t last_id = reader_unsigned(&table, 8);

	return last_id >= MIN_PREDEFINED_IDS && last_id <= MAX_PREDEFINED_IDS &&
	       !reader_unsigned(&table, 8) && !reader_unsigned(&table, 8) && !table.failed;
}

/* Tries each four bytes of the function as the last operand of an instruction, relative to rip. */
static uint64_t find_symbol_table_in(const struct search *search, const GElf_Sym *function)
{
	struct reader code = code_of(search, function);
	GElf_Shdr data;

	if (!gelf_getshdr(elf_file_section(search->file, ".data"), &data))
		return 0;
	for (; code.left >= 4 && !code.failed; reader_skip(&code, 1)) {
		struct reader operand = code;
		uint64_t address = code.address + 4 + reader_signed(&operand, 4);

		if (is_symbol_table(search, &data, address))
			return address;
	}
	return 0;
}

/* Returns the address of ruby_global_symbols, or 0. */
static uint64_t find_symbol_table(const struct search *search)
{
	GElf_Sym symbol;

	if (defined_symbol(search->file, "ruby_global_symbols", &symbol))
		return symbol.st_value;
	if (!defined_symbol(search->file, "rb_id2str", &symbol))
		return 0;

	g_autoptr(GArray) users = list_callees(search, &symbol);
	uint64_t address = find_symbol_table_in(search, &symbol);

	for (guint i = 0; i < users->len && !address; i++)
		address = find_symbol_table_in(search, &g_array_index(users, GElf_Sym, i));
	return address;
}

static bool find_segment(const struct elf_file *file, uint32_t type, GElf_Phdr *ret)
{
	for (int i = 0; gelf_getphdr(file->elf, i, ret); i++)
		if (ret->p_type == type)
			return true;
	return false;
}

/* Returns the address of a word in which the loader puts the file's own TLS module id, or 0. */
static uint64_t find_tls_module(const struct elf_file *file)
{
	Elf_Data *relocations = elf_getdata(elf_file_section(file, ".rela.dyn"), NULL);
	Elf_Data *symbols = elf_getdata(elf_file_section(file, ".dynsym"), NULL);
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
		uint32_t index = GELF_R_SYM(relocation.r_info);

		if (GELF_R_TYPE(relocation.r_info) == R_X86_64_DTPMOD64 &&
		    (!index ||
		     (gelf_getsym(symbols, index, &symbol) && symbol.st_shndx != SHN_UNDEF)))
			return relocation.r_offset;
	}
	return 0;
}

static bool uses_glibc(const struct elf_file *file)
{
	Elf_Data *names = elf_getdata(elf_file_section(file, ".dynstr"), NULL);

	return names && names->d_buf && memmem(names->d_buf, names->d_size, "GLIBC_2", 7);
}

static bool find_tls(const struct elf_file *file, uint64_t loop, struct ruby_file_data *ret)
{
	uint64_t module = find_tls_module(file);
	GElf_Phdr segment;
	GElf_Sym context;

	if ((!module && !find_segment(file, PT_INTERP, &segment)) ||
	    !find_segment(file, PT_TLS, &segment))
		return false;
	ret->tls_module = module ? module - loop : 0;
	ret->dtv_entry_bytes = uses_glibc(file) ? 16 : 8;
	ret->tls_end = MIN(segment.p_memsz, MAX_TLS_BYTES);
	if (defined_symbol(file, "ruby_current_ec", &context)) {
		ret->tls_start = context.st_value;
		ret->tls_end = context.st_value + 8;
	}
	return true;
}

static const char *find_missing_part(const struct search *search, struct interpreter *ret)
{
	struct ruby_file_data *data = (void *)ret->data;
	uint64_t symbols = find_symbol_table(search);
	GElf_Sym entry, loop, vm;

	if (!find_functions(search, &entry, &loop) || !eval_loop_locate(search->file, &loop, ret) ||
	    !eval_loop_locate_entry(search->file, &entry, ret))
		return "eval loop";
	if (!symbols)
		return "table of symbols";
	data->symbols = symbols - loop.st_value;
	if (defined_symbol(search->file, "ruby_current_vm_ptr", &vm))
		data->vm = vm.st_value - loop.st_value;
	return find_tls(search->file, loop.st_value, data) ? NULL : "thread-local storage";
}

int ruby_file_examine(const struct elf_file *file, struct interpreter *ret, struct error *err)
{
	struct search search = { .file = file };

	if (!image_init(&search.image, file->elf) || search.image.machine.is_arm64)
		return error_set(err, -ENOTSUP, "Ruby's own frames are known only on x86-64");
	cfi_init(&search.cfi, &search.image);

	const char *missing = find_missing_part(&search, ret);

	cfi_clear(&search.cfi);
	if (missing)
		return error_set(err, -ENOTSUP, "it is a build of Ruby whose %s cannot be found",
				 missing);
	return 0;
}
