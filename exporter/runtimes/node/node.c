/* Node.js, whose V8 always keeps frame pointers, and writes a perf map when it is asked to. */
#include "exporter/runtimes/runtime.h"

/* Cuts `:123` off the end of `text`, and returns the number, or 0. */
static uint32_t cut_number(char *text)
{
	char *colon = strrchr(text, ':');
	guint64 number;

	if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT32_MAX, &number, NULL))
		return 0;
	*colon = '\0';
	return number;
}

/* Finds the space between a function and its file. Both can contain spaces themselves. */
static char *find_gap(char *text)
{
	return strstr(text, " /") ?: strstr(text, " file:") ?: strrchr(text, ' ');
}

/* `JS:*total /app/cart.js:12:15`. The mark is the compiler's tier, and all tiers share a name. */
static bool node_parse_symbol(char *symbol, struct frame_line *ret)
{
	static const char *const kinds[] = { "JS:",	"LazyCompile:", "Function:",
					     "Script:", "Eval:",	"InterpretedFunction:" };
	char *name = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (g_str_has_prefix(symbol, kinds[i]))
			name = symbol + strlen(kinds[i]);
	if (!name)
		return false;
	name += strspn(name, "~^+*'");

	char *gap = find_gap(name);

	if (gap) {
		*gap = '\0';
		ret->file = gap + 1;
		cut_number(gap + 1);
		ret->line = cut_number(gap + 1);
	}
	ret->function = *name ? name : "(anonymous)";
	return true;
}

static char *node_advise(const struct surveyed_process *process)
{
	if (process->has_jit_names)
		return NULL;
	return g_strdup(
		"its functions have no names: start it with --perf-basic-prof --interpreted-frames-native-stack");
}

const struct runtime node_runtime = {
	.name = "Node.js",
	.parse_symbol = node_parse_symbol,
	.programs = (const char *const[]){ "node", "nodejs", NULL },
	.advise = node_advise,
};
