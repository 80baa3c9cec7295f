/* Recognises Ruby by its symbols, and symbolizes the frames from bpf/runtimes/ruby.h. */
#include <errno.h>

#include "exporter/runtimes/eval_loop.h"
#include "exporter/runtimes/ruby/ruby_file.h"
#include "exporter/runtimes/ruby/ruby_layouts.h"
#include "exporter/runtimes/ruby/ruby_waits.h"
#include "exporter/runtimes/runtime.h"

static bool read_numbers(const struct elf_file *file, const char *name, int32_t *ret, size_t n)
{
	GElf_Sym symbol;
	Elf_Data *data = defined_symbol(file, name, &symbol) ?
				 elf_file_read(file, symbol.st_value, n * 4, ELF_T_BYTE) :
				 NULL;

	if (data)
		memcpy(ret, data->d_buf, n * 4);
	return data;
}

static const struct ruby_layout *find_layout(int32_t major, int32_t minor)
{
	for (size_t i = 0; i < G_N_ELEMENTS(ruby_layouts); i++)
		if (ruby_layouts[i].version / 10 == major && ruby_layouts[i].version % 10 == minor)
			return &ruby_layouts[i];
	return NULL;
}

static int ruby_find_interpreter(const struct elf_file *file, struct interpreter *ret,
				 struct error *err)
{
	unsigned int oldest = ruby_layouts[0].version;
	unsigned int newest = ruby_layouts[G_N_ELEMENTS(ruby_layouts) - 1].version;
	int32_t version[2], patch_level;

	if (!read_numbers(file, "ruby_api_version", version, 2) ||
	    !read_numbers(file, "ruby_patchlevel", &patch_level, 1))
		return 0;

	const struct ruby_layout *layout = find_layout(version[0], version[1]);

	/* Previews have the version of their release, but not yet its layout. */
	if (!layout || patch_level < 0)
		return error_set(err, -ENOTSUP, "it is not a release of Ruby %u.%u to %u.%u",
				 oldest / 10, oldest % 10, newest / 10, newest % 10);
	((struct ruby_file_data *)ret->data)->layout = *layout;
	return ruby_file_examine(file, ret, err) ?: 1;
}

static char *read_text(const struct ruby_text *text)
{
	return g_utf8_make_valid((const char *)text->words,
				 (gssize)MIN(text->size_bytes, RUBY_TEXT_BYTES));
}

/* Writes the name as Ruby 3.4's backtraces do: `Cart#total`, `block in Cart.find`. */
static char *full_name(const struct record_ruby *record)
{
	g_autofree char *label = read_text(&record->texts[RUBY_NAME]);
	g_autofree char *owner = read_text(&record->texts[RUBY_OWNER]);
	const char *in = g_strrstr(label, " in "), *method = in ? in + strlen(" in ") : label;

	if (!*label)
		return g_strdup("[unknown]");
	/* A class with no name has one such as #<Class:0x7f3a>, which differs between runs. */
	if (!*owner || *owner == '#')
		return g_steal_pointer(&label);
	return g_strdup_printf("%.*s%s%c%s", (int)(method - label), label, owner,
			       record->is_singleton ? '.' : '#', method);
}

static struct frame *ruby_symbolize_frame(const struct record_interpreted *head)
{
	const struct record_ruby *record = (const void *)head;
	g_autofree char *name = full_name(record);
	g_autofree char *file = read_text(&record->texts[RUBY_FILE]);
	struct frame_line line = { name, file, MAX(record->line, 0), MAX(record->first_line, 0) };

	return frame_new(RUBY_KIND, RUBY_MAPPING, "", 0, &line, 1);
}

const struct runtime ruby_runtime = {
	.name = "Ruby",
	.frame_kind = RUBY_KIND,
	.find_interpreter = ruby_find_interpreter,
	.state_bytes = sizeof(struct ruby_state),
	.begin = ruby_begin,
	.step = ruby_step,
	.symbolize_frame = ruby_symbolize_frame,
	.waits = &ruby_waits,
};
