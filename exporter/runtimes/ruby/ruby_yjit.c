/* Tells bpf/runtimes/ruby_yjit.h where a process has Ruby's code, to which YJIT's returns. */
#include "bpf/runtimes/ruby_yjit.h"

#include "exporter/runtimes/procfs.h"
#include "exporter/runtimes/ruby/ruby_waits.h"
#include "exporter/runtimes/runtime.h"

/* `name` is a regular expression for the file's name. */
static bool find_code(const char *maps, const char *name, struct yjit_layout *ret)
{
	g_autofree char *pattern = g_strdup_printf(
		"^([0-9a-f]+)-([0-9a-f]+) r-xp [^/\n]*+/(?:[^/\n]*+/)*+%s(?: \\(deleted\\))?$",
		name);
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	if (!g_regex_match(regex, maps, 0, &match))
		return false;

	g_autofree char *start = g_match_info_fetch(match, 1);
	g_autofree char *end = g_match_info_fetch(match, 2);

	ret->start = g_ascii_strtoull(start, NULL, 16);
	ret->end = g_ascii_strtoull(end, NULL, 16);
	return true;
}

static int yjit_describe_process(int process_fd, struct jit_layout *ret,
				 struct error *err G_GNUC_UNUSED)
{
#ifndef __x86_64__
	return 0;
#endif
	g_autoptr(GString) maps = procfs_read(process_fd, "maps");
	struct yjit_layout *layout = (struct yjit_layout *)ret->data;

	return find_code(maps->str, "libruby[-.0-9]*\\.so[.0-9]*", layout) ||
	       find_code(maps->str, "ruby[.0-9]*", layout);
}

static int yjit_unwind_frame(void *state, struct jit_walk *jit, struct unwind_walk *walk)
{
	return ruby_yjit_unwind(state, jit, walk);
}

static struct frame *yjit_symbolize_frame(const struct record_interpreted *record G_GNUC_UNUSED)
{
	return frame_new(FRAME_KIND_JIT, RUBY_MAPPING, "", 0,
			 &(struct frame_line){ .function = "[YJIT]", .file = "" }, 1);
}

const struct runtime ruby_yjit_runtime = {
	.name = "YJIT",
	.frame_kind = FRAME_KIND_JIT,
	.describe_process = yjit_describe_process,
	.state_bytes = sizeof(struct ruby_yjit_state),
	.unwind_frame = yjit_unwind_frame,
	.symbolize_frame = yjit_symbolize_frame,
};
