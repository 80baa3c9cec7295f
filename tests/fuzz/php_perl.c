/*
 * The walks of PHP and Perl. A target for frames lays out a process with a sound stack, and its
 * input then damages that: every three bytes are an address and the byte to put there.
 */
#include "bpf/runtimes/list.h"
#include "exporter/runtimes/php/php_jit.h"
#include "exporter/runtimes/runtime.h"
#include "tests/fuzz/fuzz.h"

/* Where the objects are. A text ends where the memory does. */
enum {
	VARIABLES = 0x40,
	NAME = 0x100,
	SCOPE = 0x140,
	FUNCTION = 0x1c0,
	CODE = 0x280,
	OUTER = 0x300,
	INNER = 0x400,
	MEMORY_BYTES = 0x1000,
	FILE_NAME = MEMORY_BYTES - 40,
};

static uint8_t memory[MEMORY_BYTES];

static void put(size_t address, uint64_t word)
{
	memcpy(memory + address, &word, sizeof(word));
}

static bool read_memory(void *context G_GNUC_UNUSED, __u64 address, void *ret, __u32 size_bytes)
{
	if (address < VARIABLES || address > MEMORY_BYTES || size_bytes > MEMORY_BYTES - address)
		return false;
	memcpy(ret, memory + address, size_bytes);
	return true;
}

static void symbolize(void *context G_GNUC_UNUSED, const struct record_interpreted *record)
{
	AUTO(frame_unref) struct frame *frame = runtimes_symbolize_frame(record);

	g_assert_true(*frame->lines[0].function);
	g_assert_true(g_utf8_validate(frame->lines[0].function, -1, NULL));
	g_assert_true(g_utf8_validate(frame->lines[0].file, -1, NULL));
}

static void walk_damaged(struct runtime_walk *walk, struct input input, uint32_t n_sound_words)
{
	for (size_t at = 0; at + 3 <= input.size; at += 3)
		memory[(input.bytes[at] << 8 | input.bytes[at + 1]) % MEMORY_BYTES] =
			input.bytes[at + 2];
	runtimes_walk(walk, &(struct runtime_env){ read_memory, symbolize, .context = NULL });
	g_assert_cmpuint(walk->result.stack.status, !=, UNWIND_GOING);
	g_assert_cmpuint(walk->result.stack.n_words, <=, UNWIND_MAX_FRAMES);
	if (input.size < 3)
		g_assert_cmpuint(walk->result.stack.n_words, ==, n_sound_words);
}

static void put_php_call(size_t address, uint64_t function, uint64_t object, uint64_t previous)
{
	struct php_call call = { CODE, .function = function, .object = object,
				 .flags = PHP_CALL_TOP, .previous = previous };

	memcpy(memory + address, &call, sizeof(call));
}

/* A method runs as a generator, to which another delegates. */
FUZZ(php_frames)
{
	const struct php_layout layout = { 0, 0, 24, 32, 40, 48, 56, 64, 72 };
	struct runtime_walk walk = { .interpreter.runtime_id = RUNTIME_ID_php };

	*(struct php_file_data *)walk.interpreter.data =
		(struct php_file_data){ VARIABLES, layout };
	memset(memory, 0, sizeof(memory));
	put(VARIABLES, INNER);
	put(NAME + PHP_STRING_TEXT, 'f');
	put(FILE_NAME + PHP_STRING_TEXT, 'p');
	put(SCOPE + PHP_CLASS_NAME, NAME);
	memcpy(memory + FUNCTION, &(struct php_function){ PHP_USER_FUNCTION, NAME, SCOPE },
	       sizeof(struct php_function));
	put(FUNCTION + layout.code_n_ops, 2);
	put(FUNCTION + layout.code_ops, CODE);
	put(FUNCTION + layout.code_file, FILE_NAME);
	put_php_call(INNER, FUNCTION, 0, OUTER + layout.generator_placeholder);
	put(INNER + layout.generator_call, INNER);
	put_php_call(OUTER, FUNCTION, 0, 0);
	put(OUTER + layout.generator_call, OUTER);
	put(OUTER + layout.generator_delegate, INNER);
	put_php_call(OUTER + layout.generator_placeholder, 0, OUTER, 0);
	walk_damaged(&walk, input, 3);
}

static size_t read_input(void *context, uint64_t address, void *ret, size_t size_bytes)
{
	const struct input *input = context;

	if (address > input->size || size_bytes > input->size - address)
		return 0;
	memcpy(ret, input->bytes + address, size_bytes);
	return size_bytes;
}

/* The input is a process's list of mappings, and also its memory. */
FUZZ(php_mappings)
{
	struct php_jit_layout layout;

	if (!php_jit_describe(input.text, &(struct memory){ read_input, &input }, &layout))
		g_assert_cmpuint(layout.dispatch | layout.opcache_end, ==, 0);
}

static void put_perl_sub(void)
{
	enum {
		BODY = 24,
		GLOB = FUNCTION + 0x80
	};

	memcpy(memory + FUNCTION, &(struct perl_value){ FUNCTION + BODY, .flags = PERL_TYPE_SUB },
	       sizeof(struct perl_value));
	put(FUNCTION + BODY + offsetof(struct perl_sub, glob), GLOB);
	put(GLOB, GLOB);
	put(GLOB + PERL_GLOB_NAME, NAME);
	put(GLOB + PERL_GLOB_PACKAGE, SCOPE);
	put(NAME + PERL_KEY_TEXT, 0xe9e9e9);
	memcpy(memory + SCOPE, &(struct perl_value){ SCOPE, 1, PERL_HASH_HAS_AUX, SCOPE + 24 },
	       sizeof(struct perl_value));
	put(SCOPE + PERL_HASH_BODY_BYTES + PERL_AUX_NAME, NAME);
}

/* The main program sorts with a sub. The input's length chooses the build. */
FUZZ(perl_frames)
{
	enum {
		CONTEXTS = INNER + 0x40
	};
	struct runtime_walk walk = { .interpreter.runtime_id = RUNTIME_ID_perl };
	struct perl_file_data *data = (void *)walk.interpreter.data;
	struct perl_context call = { PERL_CONTEXT_SUB, .statement = CODE + 0x40,
				     .previous_call = -1, .sub = FUNCTION };

	*data = (struct perl_file_data){ 0,
					 0,
					 VARIABLES,
					 VARIABLES + 8,
					 VARIABLES + 16,
					 VARIABLES + 24,
					 input.size % 2 ? 32 : 36 };
	if (input.size % 3)
		data->main_interpreter = data->thread_key = VARIABLES + 32;
	memset(memory, 0, sizeof(memory));
	put(data->op, CODE);
	put(data->statement, CODE);
	put(data->stack, 1);
	put(data->stack_info, INNER);
	put(CODE + PERL_STATEMENT_FILE, FILE_NAME);
	put(call.statement + PERL_STATEMENT_LINE, 1);
	put(FILE_NAME, 'p');
	put_perl_sub();
	memcpy(memory + CONTEXTS, &call, sizeof(call));
	memcpy(memory + INNER,
	       &(struct perl_stack_info){ 1, CONTEXTS, OUTER, .type = PERL_STACK_SORT },
	       sizeof(struct perl_stack_info));
	memcpy(memory + OUTER, &(struct perl_stack_info){ .top_call = -1 },
	       sizeof(struct perl_stack_info));
	walk_damaged(&walk, input, 4);
}
