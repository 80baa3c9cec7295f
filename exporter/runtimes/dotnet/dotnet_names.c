#include "exporter/runtimes/dotnet/dotnet_names.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* Appends `length` bytes as the next part of a dotted name. */
static void append_part(GString *name, const char *part, size_t length)
{
	if (name->len)
		g_string_append_c(name, '.');
	g_string_append_len(name, part, length);
}

/* Turns the `b__2_0` or `g__Name|2_0` that follows a `<Method>` into a part. */
static bool append_mark(GString *name, const char *mark)
{
	if (g_str_has_prefix(mark, "b__"))
		append_part(name, "lambda", strlen("lambda"));
	else if (g_str_has_prefix(mark, "g__"))
		append_part(name, mark + 3, strcspn(mark + 3, "|>"));
	else
		return *mark == 'd' || *mark == '$';
	return true;
}

/*
 * The compiler's own names wrap the method's in brackets and add a mark, as in `<Main>b__0_0` for a
 * lambda, and `<<Main>b__0_0>d` for its state machine. Their numbers change from build to build.
 */
static bool append_generated(GString *name, const char *member)
{
	size_t depth = strspn(member, "<"), old_length = name->len;
	const char *method = member + depth, *end = strchr(method, '>');

	if (!depth || !end || end == method || memchr(method, '<', end - method))
		return false;
	append_part(name, method, end - method);
	for (; depth && end && append_mark(name, end + 1); depth--)
		end = strchr(end + 1, '>');
	if (depth)
		g_string_truncate(name, old_length);
	return !depth;
}

/* Drops the `1 and the [arguments] of each generic type. */
static char *without_generics(const char *type)
{
	GString *plain = g_string_new(NULL);

	for (size_t depth = 0; *type; type++) {
		if (*type == '[')
			depth++;
		else if (depth)
			depth -= *type == ']';
		else if (*type == '`')
			type += strspn(type + 1, "0123456789");
		else
			g_string_append_c(plain, *type);
	}
	return g_string_free(plain, false);
}

char *dotnet_method_name(const char *type, const char *method)
{
	g_autofree char *plain = without_generics(type);
	g_auto(GStrv) types = g_strsplit(plain, "+", -1);
	GString *name = g_string_new(NULL);
	bool is_state_machine = false;

	for (char **part = types; *part; part++) {
		if (g_str_has_prefix(*part, "<>c")) /* it holds a lambda's variables */
			continue;
		is_state_machine = append_generated(name, *part);
		if (!is_state_machine)
			append_part(name, *part, strlen(*part));
	}
	if (!(is_state_machine && g_str_equal(method, "MoveNext")) &&
	    !append_generated(name, method))
		append_part(name, method, strlen(method));
	return g_string_free(name, false);
}

/* Up to its parameters. The name of an interface's method can have a tuple inside <>. */
static size_t method_length(const char *method)
{
	size_t length = 0;

	for (int depth = 0; method[length] && (depth > 0 || method[length] != '('); length++)
		depth += (method[length] == '<') - (method[length] == '>');
	return length;
}

/*
 * A method is `void [Assembly] Shop.Cart::Add(int32)[QuickJitted]`, and its tiers and overloads
 * share a name. Before .NET 9 stubs are numbered, as in `stub<12> GenerateResolveStub<...>`.
 */
char *dotnet_symbol_name(const char *symbol)
{
	const char *colons = strstr(symbol, "::"), *space = strchr(symbol, ' ');
	const char *assembly_end = colons ? g_strrstr_len(symbol, colons - symbol, "] ") : NULL;

	if (space && g_str_has_prefix(symbol, "stub<"))
		return g_strconcat("stub", space, NULL);
	if (!assembly_end || space > assembly_end || !strchr(colons, '('))
		return NULL;

	g_autofree char *type = g_strndup(assembly_end + 2, colons - assembly_end - 2);
	g_autofree char *method = g_strndup(colons + 2, method_length(colons + 2));

	return dotnet_method_name(type, method);
}
