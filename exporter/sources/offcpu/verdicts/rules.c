#include "exporter/sources/offcpu/verdicts/rules.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/generations.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/sources/offcpu/verdicts/native_waits.h"

/* In each of two generations. */
#define MAX_CACHED_STACKS 4096

/* A rule or a library's pattern, compiled. A missing part is NULL. */
struct matcher {
	GPatternSpec *function, *file, *caller, *mapping, *unless_file;
	char initial; /* of any name that `function` matches, or 0. It rules out most at once. */
	const char *calls_from;
	struct wait_rule rule;
};

struct match {
	struct stack *stack;
	struct stack_meaning meaning;
};

struct rules {
	GArray *rules, *libraries; /* struct matcher */
	GStringChunk *texts;
	struct generations matches; /* by the stack's hash */
};

static GPatternSpec *compile(const char *pattern)
{
	return pattern ? g_pattern_spec_new(pattern) : NULL;
}

static char initial_of(const char *pattern)
{
	return pattern && !strchr("*?", pattern[0]) ? pattern[0] : '\0';
}

static void matcher_clear(gpointer data)
{
	struct matcher *matcher = data;

	g_clear_pointer(&matcher->function, g_pattern_spec_free);
	g_clear_pointer(&matcher->file, g_pattern_spec_free);
	g_clear_pointer(&matcher->caller, g_pattern_spec_free);
	g_clear_pointer(&matcher->mapping, g_pattern_spec_free);
	g_clear_pointer(&matcher->unless_file, g_pattern_spec_free);
}

static GArray *matchers_new(void)
{
	GArray *matchers = g_array_new(false, false, sizeof(struct matcher));

	g_array_set_clear_func(matchers, matcher_clear);
	return matchers;
}

static void add_rule(struct rules *rules, const struct wait_rule *rule)
{
	struct matcher matcher = { .function = compile(rule->function),
				   .file = compile(rule->file),
				   .caller = compile(rule->caller),
				   .initial = initial_of(rule->function),
				   .rule = *rule };

	g_array_append_val(rules->rules, matcher);
}

static void add_knowledge(struct rules *rules, const struct wait_knowledge *knowledge)
{
	for (const struct wait_rule *rule = knowledge->rules; rule && rule->function; rule++)
		add_rule(rules, rule);
	for (const struct library_pattern *library = knowledge->libraries;
	     library &&
	     (library->function || library->file || library->mapping || library->calls_from);
	     library++) {
		struct matcher matcher = { .function = compile(library->function),
					   .file = compile(library->file),
					   .mapping = compile(library->mapping),
					   .unless_file = compile(library->unless_file),
					   .initial = initial_of(library->function),
					   .calls_from = library->calls_from };

		g_array_append_val(rules->libraries, matcher);
	}
}

/* The = of a detail is the last one, unless that is part of a name such as operator==. */
static char *cut_detail(char *text)
{
	char *equals = strrchr(text, '=');

	if (!equals || !g_ascii_isalnum(equals[1 + strspn(equals + 1, " ")]))
		return NULL;
	*equals = '\0';
	return g_strstrip(equals + 1);
}

static int add_user_rules(struct rules *rules, const char *flag, const char *const *values,
			  enum wait_role role, struct error *err)
{
	for (; values && *values; values++) {
		g_autofree char *text = g_strdup(*values);
		const char *detail = role == ROLE_LOCK ? cut_detail(text) : NULL;

		g_strstrip(text);
		/* Profiles show functions without their parameters. */
		if (g_str_has_suffix(text, "()") && !g_str_has_suffix(text, "operator()"))
			text[strlen(text) - 2] = '\0';
		if (!text[strspn(text, "*?")])
			return error_set(
				err, -EINVAL,
				"--collector.offcpu.%s=%s: expected a function's name, as a profile shows it; * stands for any text",
				flag, *values);
		add_rule(rules,
			 &(struct wait_rule){
				 .function = g_string_chunk_insert(rules->texts, text),
				 .role = role,
				 .detail = detail ? g_string_chunk_insert(rules->texts, detail) :
						    NULL,
			 });
	}
	return 0;
}

static void match_free(gpointer data)
{
	stack_unref(((struct match *)data)->stack);
	g_free(data);
}

int rules_new(const struct user_frames *frames, struct rules **ret, struct error *err)
{
	AUTO(rules_free) struct rules *rules = g_new(struct rules, 1);

	*rules = (struct rules){ matchers_new(), matchers_new(), g_string_chunk_new(256),
				 generations_new(match_free) };

	int r = add_user_rules(rules, "lock-frame", frames->lock, ROLE_LOCK, err);

	if (r == 0)
		r = add_user_rules(rules, "idle-frame", frames->idle, ROLE_IDLE, err);
	if (r == 0)
		r = add_user_rules(rules, "work-frame", frames->work, ROLE_WORK, err);
	if (r < 0)
		return r;

	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->waits)
			add_knowledge(rules, (*runtime)->waits);
	add_knowledge(rules, &native_waits);
	*ret = g_steal_pointer(&rules);
	return 0;
}

void rules_free(struct rules *rules)
{
	if (!rules)
		return;
	g_array_unref(rules->rules);
	g_array_unref(rules->libraries);
	g_string_chunk_free(rules->texts);
	generations_clear(&rules->matches);
	g_free(rules);
}

static bool passes(GPatternSpec *pattern, const char *text)
{
	return !pattern || g_pattern_spec_match_string(pattern, text);
}

static const char *mapping_name(const struct frame *frame)
{
	const char *slash = strrchr(frame->mapping, '/');

	return slash ? slash + 1 : frame->mapping;
}

/* `caller` is NULL for the root. */
static bool matches(const struct matcher *matcher, const struct frame *frame,
		    const struct frame_line *line, const struct frame *caller)
{
	if (matcher->initial && matcher->initial != line->function[0])
		return false;
	if (!passes(matcher->function, line->function) || !passes(matcher->file, line->file) ||
	    !passes(matcher->mapping, mapping_name(frame)))
		return false;
	if (matcher->unless_file && passes(matcher->unless_file, line->file))
		return false;
	return !matcher->caller || (caller && (passes(matcher->caller, caller->lines[0].function) ||
					       passes(matcher->caller, mapping_name(caller))));
}

static bool is_user_code(const struct frame *frame)
{
	return !g_str_equal(frame->kind, FRAME_KIND_KERNEL) &&
	       !g_str_equal(frame->kind, FRAME_KIND_MARKER);
}

static bool has_kind(const struct stack *stack, const char *kind)
{
	for (uint32_t i = 0; i < stack->n_frames; i++)
		if (g_str_equal(stack->frames[i]->kind, kind))
			return true;
	return false;
}

static bool matches_stack(const struct matcher *matcher, const struct stack *stack, uint32_t first)
{
	if (matcher->rule.needs_kind && !has_kind(stack, matcher->rule.needs_kind))
		return false;
	if (matcher->rule.lacks_kind && has_kind(stack, matcher->rule.lacks_kind))
		return false;
	for (uint32_t i = first; i < stack->n_frames; i++) {
		const struct frame *frame = stack->frames[i];
		const struct frame *caller = i + 1 < stack->n_frames ? stack->frames[i + 1] : NULL;

		if (matcher->rule.is_innermost) {
			if (g_strcmp0(frame->kind, matcher->rule.needs_kind) == 0)
				return matches(matcher, frame, &frame->lines[0], caller);
			continue;
		}
		for (uint32_t j = 0; j < frame->n_lines; j++)
			if (matches(matcher, frame, &frame->lines[j], caller))
				return true;
	}
	return false;
}

/*
 * A lock or an idle frame is the most exact. ROLE_WORK covers all that its frame calls, and then
 * settles what ROLE_NOT_LOCK leaves open.
 */
static const struct wait_rule *find_rule(const struct rules *rules, const struct stack *stack)
{
	static const struct wait_rule none;
	const struct wait_rule *work = NULL, *not_lock = NULL;
	uint32_t first = 0;

	while (first < stack->n_frames && !is_user_code(stack->frames[first]))
		first++;
	for (guint i = 0; i < rules->rules->len; i++) {
		const struct matcher *matcher = &g_array_index(rules->rules, struct matcher, i);
		enum wait_role role = matcher->rule.role;

		if ((not_lock && role != ROLE_WORK) || !matches_stack(matcher, stack, first))
			continue;
		if (role == ROLE_WORK)
			work = work ?: &matcher->rule;
		else if (role == ROLE_NOT_LOCK)
			not_lock = &matcher->rule;
		else
			return &matcher->rule;
	}
	return work ?: not_lock ?: &none;
}

static bool is_library(const struct rules *rules, const struct stack *stack,
		       const struct frame *frame, const struct frame_line *line)
{
	for (guint i = 0; i < rules->libraries->len; i++) {
		const struct matcher *matcher = &g_array_index(rules->libraries, struct matcher, i);

		if (matcher->calls_from && !(g_str_equal(frame->kind, FRAME_KIND_NATIVE) && stack &&
					     has_kind(stack, matcher->calls_from)))
			continue;
		if (matches(matcher, frame, line, NULL))
			return true;
	}
	return false;
}

bool rules_is_runtime(const struct rules *rules, const struct frame *frame,
		      const struct frame_line *line, const struct frame *beside)
{
	g_autofree struct stack *stack = g_malloc0(sizeof(*stack) + sizeof(gpointer));

	stack->n_frames = 1;
	stack->frames[0] = (struct frame *)beside;
	return is_library(rules, stack, frame, line);
}

/* A function with no symbol is called FILE+0xOFFSET, which tells a reader nothing. */
static bool has_symbol(const struct frame_line *line)
{
	return !strstr(line->function, "+0x");
}

enum ownership rules_ownership(const struct rules *rules, const struct frame *frame,
			       const struct frame_line *line)
{
	bool is_native = g_str_equal(frame->kind, FRAME_KIND_NATIVE);

	if (!is_user_code(frame) || !has_symbol(line))
		return OWNED_BY_NOBODY;
	if (is_library(rules, NULL, frame, line))
		return is_native ? OWNED_BY_NOBODY : OWNED_BY_RUNTIME;
	if (is_native)
		return OWNED_NATIVE;
	/* A script's top level, such as <module>, says less than any function with a name. */
	return line->function[0] == '<' ? OWNED_BY_RUNTIME : OWNED_INTERPRETED;
}

static const char *find_own_function(const struct rules *rules, const struct stack *stack)
{
	const char *in_library = NULL;

	for (uint32_t i = 0; i < stack->n_frames; i++) {
		const struct frame *frame = stack->frames[i];

		for (uint32_t j = 0; is_user_code(frame) && j < frame->n_lines; j++) {
			const struct frame_line *line = &frame->lines[j];

			if (!has_symbol(line))
				continue;
			if (!is_library(rules, stack, frame, line))
				return line->function;
			/* A script may be all standard library, as `python -m http.server` is. */
			if (!in_library && !g_str_equal(frame->kind, FRAME_KIND_NATIVE))
				in_library = line->function;
		}
	}
	return in_library;
}

static struct stack_meaning find_meaning(const struct rules *rules, const struct stack *stack)
{
	return (struct stack_meaning){ find_rule(rules, stack), find_own_function(rules, stack) };
}

struct stack_meaning rules_match(struct rules *rules, struct stack *stack)
{
	struct match *match = generations_find(&rules->matches, stack->hash);

	if (!match) {
		match = g_new(struct match, 1);
		*match = (struct match){ stack_ref(stack), find_meaning(rules, stack) };
		generations_turn(&rules->matches, MAX_CACHED_STACKS);
		generations_add(&rules->matches, stack->hash, match);
	}
	/* A stack whose hash is taken by another is just not cached. */
	return stack_equal(match->stack, stack) ? match->meaning : find_meaning(rules, stack);
}

enum wait_reason rule_reason(const struct wait_rule *rule, enum wait_reason reason)
{
	if (!rules_apply(reason))
		return reason;
	return rule->role == ROLE_LOCK ? REASON_LOCK : rule->role == ROLE_GC ? REASON_GC : reason;
}

const char *wait_detail(enum wait_reason reason, const struct wait_rule *rule,
			const struct stack *stack)
{
	if (reason != REASON_DISK)
		return rules_apply(reason) ? rule->detail : NULL;
	for (uint32_t i = 0; i < stack->n_frames && !is_user_code(stack->frames[i]); i++) {
		const char *function = stack->frames[i]->lines[0].function;

		if (g_str_has_suffix(function, "sys_fsync") ||
		    g_str_has_suffix(function, "sys_fdatasync"))
			return "fsync";
	}
	return NULL;
}
