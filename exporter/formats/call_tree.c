#include "exporter/formats/call_tree.h"

#include <math.h>
#include <string.h>

#include "exporter/base/hash.h"

/* Groups and inlined functions multiply a profile's nodes. This bounds them, at about 30 MB. */
#define MAX_NODES 500000

#define ROOT 0
#define NOT_IN_ROWS UINT32_MAX

char *change_text(const struct profile *profile, double change)
{
	g_autofree char *amount = amount_text(profile, fabs(change));
	GString *text = g_string_new(amount);

	g_string_replace(text, " ", "", 0);
	return g_string_free(g_string_prepend_c(text, change < 0 ? '-' : '+'), false);
}

/* A caller's number is below those of its callees. */
struct node {
	struct call_amount total;
	uint32_t caller, function;
	uint32_t n_left_out; /* of its callees */
	bool kept;
};

struct builder {
	GPtrArray *functions;
	GHashTable *function_numbers;
	uint32_t pruned_function;
	struct numbering numbers; /* pair(caller, function) */
	GArray *nodes;
};

static guint function_hash(gconstpointer function)
{
	return hash_table_text(((const struct call_function *)function)->name);
}

static int function_compare(const struct call_function *a, const struct call_function *b)
{
	return strcmp(a->name, b->name) ?: (int)a->kind - (int)b->kind;
}

static gboolean function_equal(gconstpointer a, gconstpointer b)
{
	return function_compare(a, b) == 0;
}

static gboolean function_equal_in_file(gconstpointer a, gconstpointer b)
{
	const struct call_function *x = a, *y = b;

	return function_equal(x, y) && g_str_equal(x->mapping, y->mapping);
}

static uint32_t number_function(struct builder *builder, const char *name, const char *mapping,
				enum code_kind kind)
{
	struct call_function model = { name, mapping, kind, NOT_IN_ROWS };
	gpointer number;

	if (g_hash_table_lookup_extended(builder->function_numbers, &model, NULL, &number))
		return GPOINTER_TO_UINT(number);

	struct call_function *function = g_memdup2(&model, sizeof(model));

	g_hash_table_insert(builder->function_numbers, function,
			    GUINT_TO_POINTER(builder->functions->len));
	g_ptr_array_add(builder->functions, function);
	return builder->functions->len - 1;
}

static struct node *node_at(const struct builder *builder, uint32_t number)
{
	return &g_array_index(builder->nodes, struct node, number);
}

static uint32_t number_callee(struct builder *builder, uint32_t caller, uint32_t function)
{
	uint32_t number = numbering_find(&builder->numbers, pair(caller, function));

	if (number || node_at(builder, caller)->function == builder->pruned_function)
		return number ?: caller;
	if (builder->nodes->len >= MAX_NODES && function != builder->pruned_function)
		return number_callee(builder, caller, builder->pruned_function);

	struct node node = { .caller = caller, .function = function };

	node_at(builder, caller)->n_left_out++;
	g_array_append_val(builder->nodes, node);
	return numbering_add(&builder->numbers, pair(caller, function));
}

/* `known` caches the last result for each of the profile's nodes, as pair(root, result). */
static uint32_t number_stack(struct builder *builder, const struct profile *profile, uint32_t node,
			     uint32_t root, uint64_t *known)
{
	if (!node)
		return root;
	if (known[node] && pair_first(known[node]) == root)
		return pair_second(known[node]);

	const struct frame *frame = profile_frame(profile, node);
	uint32_t number =
		number_stack(builder, profile, profile_caller(profile, node), root, known);

	for (uint32_t i = frame->n_lines; i > 0; i--)
		number = number_callee(builder, number,
				       number_function(builder, frame->lines[i - 1].function,
						       frame->mapping, code_kind_of(frame)));
	known[node] = pair(root, number);
	return number;
}

static void add_amount(struct call_amount *sum, struct call_amount amount, int sign)
{
	sum->value += sign * amount.value;
	sum->base += sign * amount.base;
}

/* Adds each sample to its leaf alone. */
static void add_samples(struct builder *builder, const struct profile_answer *answer, bool is_base)
{
	const struct profile *profile = is_base ? answer->base : answer->profile;
	g_autofree uint64_t *known = g_new0(uint64_t, profile->nodes.count + 1);
	double carry = 0;

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);
		uint32_t root = ROOT;

		for (unsigned int i = 0; i < profile->n_groups; i++)
			root = number_callee(
				builder, root,
				number_function(builder,
						profile_group(profile, sample.labels_number, i), "",
						CODE_OTHER));

		struct node *leaf =
			node_at(builder, number_stack(builder, profile, sample.node, root, known));

		if (is_base)
			leaf->total.base += round_carrying(
				sample.value * profile_answer_base_scale(answer), &carry);
		else
			leaf->total.value += sample.value;
	}
}

static int heavier_first(gconstpointer a, gconstpointer b, gpointer builder)
{
	int64_t x = call_weight(node_at(builder, *(const uint32_t *)a)->total);
	int64_t y = call_weight(node_at(builder, *(const uint32_t *)b)->total);

	return (x < y) - (x > y);
}

/* A node with callees that are left out takes a second row, for FRAME_PRUNED. */
static void keep_heaviest(struct builder *builder, uint32_t max_rows)
{
	g_autoptr(GArray) order = g_array_new(false, false, sizeof(uint32_t));
	uint32_t n_rows = 2;

	for (uint32_t number = 1; number < builder->nodes->len; number++)
		g_array_append_val(order, number);
	/* The sort is stable, so a caller comes before its callees. */
	g_array_sort_with_data(order, heavier_first, builder);

	for (guint i = 0; i < order->len; i++) {
		struct node *node = node_at(builder, g_array_index(order, uint32_t, i));
		struct node *caller = node_at(builder, node->caller);

		n_rows += (node->n_left_out > 0) + (caller->n_left_out > 1);
		if (n_rows > max_rows)
			return;
		node->kept = true;
		caller->n_left_out--;
	}
}

/* Sums the callees that are left out of each kept node into one. */
static void add_pruned_nodes(struct builder *builder)
{
	for (uint32_t number = 1, end = builder->nodes->len; number < end; number++) {
		struct node node = *node_at(builder, number);

		if (node.kept || node.function == builder->pruned_function ||
		    !node_at(builder, node.caller)->kept)
			continue;

		struct node *pruned = node_at(
			builder, number_callee(builder, node.caller, builder->pruned_function));

		add_amount(&pruned->total, node.total, 1);
	}
}

static int by_caller_then_name(gconstpointer a, gconstpointer b, gpointer data)
{
	const struct builder *builder = data;
	const struct node *x = node_at(builder, *(const uint32_t *)a);
	const struct node *y = node_at(builder, *(const uint32_t *)b);

	if (x->caller != y->caller)
		return x->caller < y->caller ? -1 : 1;

	const struct call_function *f = builder->functions->pdata[x->function];
	const struct call_function *g = builder->functions->pdata[y->function];

	return function_compare(f, g) ?: strcmp(f->mapping, g->mapping);
}

/* Links the kept nodes into lists of callees, each of which ends with 0. */
struct links {
	uint32_t first_callee, next;
};

static struct links *link_kept(struct builder *builder)
{
	g_autoptr(GArray) order = g_array_new(false, false, sizeof(uint32_t));
	struct links *links = g_new0(struct links, builder->nodes->len);

	for (uint32_t number = 1; number < builder->nodes->len; number++)
		if (node_at(builder, number)->kept ||
		    node_at(builder, number)->function == builder->pruned_function)
			g_array_append_val(order, number);
	g_array_sort_with_data(order, by_caller_then_name, builder);

	for (guint i = order->len; i > 0; i--) {
		uint32_t number = g_array_index(order, uint32_t, i - 1);
		struct links *caller = &links[node_at(builder, number)->caller];

		links[number].next = caller->first_callee;
		caller->first_callee = number;
	}
	return links;
}

static void add_rows(struct call_tree *tree, const struct builder *builder,
		     const struct links *links, uint32_t number, uint32_t level)
{
	const struct node *node = node_at(builder, number);
	struct call_function *function = builder->functions->pdata[node->function];
	guint index = tree->rows->len;

	if (function->index == NOT_IN_ROWS) {
		function->index = tree->functions->len;
		g_ptr_array_add(tree->functions, g_memdup2(function, sizeof(*function)));
	}

	struct call_row row = { tree->functions->pdata[function->index], level, node->total,
				node->total };

	tree->pruned |= node->function == builder->pruned_function;
	g_array_append_val(tree->rows, row);
	for (uint32_t callee = links[number].first_callee; callee; callee = links[callee].next) {
		add_rows(tree, builder, links, callee, level + 1);
		add_amount(&g_array_index(tree->rows, struct call_row, index).self,
			   node_at(builder, callee)->total, -1);
	}
}

struct call_tree *call_tree_new(const struct profile_answer *answer, uint32_t max_rows)
{
	g_autoptr(GPtrArray) functions = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) function_numbers = g_hash_table_new(
		function_hash,
		answer->shape.splits_files ? function_equal_in_file : function_equal);
	g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(struct node));
	struct builder builder = { .functions = functions,
				   .function_numbers = function_numbers,
				   .nodes = nodes };
	struct node root = { .function = number_function(&builder, "total", "", CODE_OTHER),
			     .kept = true };

	/*
	 * This entry is made apart, so that no group or function of the same name merges with it.
	 */
	builder.pruned_function = functions->len;
	g_ptr_array_add(functions, g_memdup2(&(struct call_function){ FRAME_PRUNED, "", CODE_OTHER,
								      NOT_IN_ROWS },
					     sizeof(struct call_function)));
	g_array_append_val(nodes, root);
	add_samples(&builder, answer, false);
	if (answer->base)
		add_samples(&builder, answer, true);
	for (uint32_t number = nodes->len - 1; number > ROOT; number--)
		add_amount(&node_at(&builder, node_at(&builder, number)->caller)->total,
			   node_at(&builder, number)->total, 1);
	keep_heaviest(&builder, max_rows);
	add_pruned_nodes(&builder);
	numbering_clear(&builder.numbers);

	g_autofree struct links *links = link_kept(&builder);
	struct call_tree *tree = g_new0(struct call_tree, 1);

	tree->functions = g_ptr_array_new_with_free_func(g_free);
	tree->rows = g_array_new(false, false, sizeof(struct call_row));
	add_rows(tree, &builder, links, ROOT, 0);
	return tree;
}

void call_tree_free(struct call_tree *tree)
{
	if (!tree)
		return;
	g_ptr_array_unref(tree->functions);
	g_array_unref(tree->rows);
	g_free(tree);
}
