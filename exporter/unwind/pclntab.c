/* The layouts are those of pcHeader, moduledata and _func in Go's runtime package. */
#include "exporter/unwind/pclntab.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* Indexes of words in moduledata. */
#define MODULE_HEADER 0
#define MODULE_NAMES 1
#define MODULE_FIRST_PC 20
#define MODULE_TEXT 22
#define MODULE_VARIABLES_START 24
#define MODULE_VARIABLES_END 31
#define MODULE_TYPES_1_18 35
#define MODULE_TYPES 37
#define MODULE_MIN_WORDS 41
#define MODULE_MAX_WORDS 64

/* The runtime's inlinedCall: its size, and where its name and then its call's offset are. */
#define INLINED_BYTES_1_18 20
#define INLINED_NAME_1_18 12
#define INLINED_BYTES 16
#define INLINED_NAME 4

/* This many functions are sampled to find where the inline trees are. */
#define SAMPLED_FUNCTIONS 32

#define MAX_HEADER_BYTES 256

#define FLAG_WRITES_SP 2
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

static bool read_module(struct pclntab *table, const struct image *image, const uint64_t *module)
{
	struct reader start = image_at(image, module[MODULE_HEADER]), header = start;
	uint64_t magic = reader_unsigned(&header, 6), n_functions;
	struct reader *parts[] = { &table->names, &table->units, &table->files, &table->values,
				   &table->functions };

	table->is_1_18 = magic == MAGIC_1_18;
	table->quantum = reader_byte(&header);
	if ((!table->is_1_18 && magic != MAGIC_1_20) || reader_byte(&header) != sizeof(uint64_t))
		return false;
	n_functions = reader_unsigned(&header, 8);
	reader_skip(&header, 16); /* the number of files, and a text address that Go 1.26 dropped */
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		*parts[i] = reader_at(start, reader_unsigned(&header, 8));
	if (table->names.address != module[MODULE_NAMES] ||
	    n_functions >= table->functions.left / 8)
		return false;

	table->n_functions = n_functions;
	table->text = module[MODULE_TEXT];
	table->types = module[table->is_1_18 ? MODULE_TYPES_1_18 : MODULE_TYPES];
	table->variables_start = module[MODULE_VARIABLES_START];
	table->variables_end = module[MODULE_VARIABLES_END];
	return pclntab_function_start(table, 0) == module[MODULE_FIRST_PC];
}

/* Whether the function's last inlined call has a whole name, and its parent comes before it. */
static bool has_valid_inline_tree(const struct pclntab *table, const struct go_function *function)
{
	struct go_values indexes = go_values_begin(table, function, function->inline_indexes);
	struct go_inlined_call call;
	int32_t last = -1;

	while (go_values_next(&indexes))
		last = MAX(last, indexes.value);
	return pclntab_inlined_call(table, function, last, &call) &&
	       call.name > (const char *)table->names.next && !call.name[-1] &&
	       call.address < function->end &&
	       pclntab_value(table, function, function->inline_indexes, call.address) < last;
}

/*
 * The pointer to the functions' data is word 38 in Go 1.18, 40 from 1.20 and 43 in 1.27, and no
 * magic number marks the last move. So each word is tried until one points to valid inline trees.
 */
static void find_function_data(struct pclntab *table, const struct image *image,
			       const uint64_t *module, size_t n_words)
{
	uint32_t sample[SAMPLED_FUNCTIONS], n_sampled = 0;
	struct go_function function;

	for (uint32_t i = 0; i < table->n_functions && n_sampled < SAMPLED_FUNCTIONS; i++)
		if (pclntab_function(table, i, &function) && function.inline_indexes)
			sample[n_sampled++] = i;

	for (size_t word = MODULE_TEXT; word < MIN(n_words, MODULE_MAX_WORDS); word++) {
		uint32_t n_valid = 0;

		table->function_data = image_at(image, module[word]);
		for (uint32_t i = 0; i < n_sampled; i++)
			n_valid += pclntab_function(table, sample[i], &function) &&
				   has_valid_inline_tree(table, &function);
		if (4 * n_valid >= 3 * n_sampled)
			return;
	}
	table->function_data = (struct reader){ .failed = true };
}

/* lld leaves the pointers of a position-independent program for the dynamic linker to fill in. */
static void relocate(const struct image *image, uint64_t address, uint64_t *words, size_t n_words)
{
	uint64_t relative = image->machine.is_arm64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE;

	for (struct reader all = image_section(image, ".rela.dyn"); all.left;) {
		uint64_t index = (reader_unsigned(&all, 8) - address) / 8;
		uint64_t type = reader_unsigned(&all, 8), addend = reader_unsigned(&all, 8);

		if (type == relative && index < n_words)
			words[index] = addend;
	}
}

bool pclntab_read_pointers(const struct image *image, uint64_t address, uint64_t *ret, size_t count)
{
	struct reader bytes = image_at(image, address);

	for (size_t i = 0; i < count; i++)
		ret[i] = reader_unsigned(&bytes, 8);
	if (count && !ret[0])
		relocate(image, address, ret, count);
	return !bytes.failed;
}

/* No symbol names moduledata, but it begins with pointers to the table and just into it. */
static bool find_module(struct pclntab *table, const struct image *image, struct reader data)
{
	g_autofree uint64_t *words = NULL;
	size_t n_words;

	reader_skip(&data, -data.address % 8);
	n_words = data.left / 8;
	words = g_memdup2(data.next, n_words * 8);
	relocate(image, data.address, words, n_words);
	for (size_t i = 0; i + MODULE_MIN_WORDS <= n_words; i++) {
		if (words[i + MODULE_NAMES] - words[i + MODULE_HEADER] - 1 < MAX_HEADER_BYTES &&
		    read_module(table, image, &words[i])) {
			find_function_data(table, image, &words[i], n_words - i);
			return true;
		}
	}
	*table = (struct pclntab){};
	return false;
}

bool pclntab_is_expected(const struct image *image)
{
	return !image_section(image, ".go.buildinfo").failed;
}

bool pclntab_init(struct pclntab *table, const struct image *image)
{
	*table = (struct pclntab){};
	if (!pclntab_is_expected(image))
		return false;
	/* moduledata has had a section of its own since Go 1.26. */
	return find_module(table, image, image_section(image, ".go.module")) ||
	       find_module(table, image, image_section(image, ".noptrdata"));
}

static uint32_t read_element(struct reader array, uint64_t index)
{
	reader_skip(&array, 4 * index);
	return reader_unsigned(&array, 4);
}

uint64_t pclntab_function_start(const struct pclntab *table, uint32_t index)
{
	return table->text + read_element(table->functions, 2 * (uint64_t)index);
}

const char *pclntab_name(const struct pclntab *table, uint32_t offset)
{
	struct reader name = reader_at(table->names, offset);

	return reader_string(&name);
}

bool pclntab_function(const struct pclntab *table, uint32_t index, struct go_function *ret)
{
	struct reader record = reader_at(table->functions,
					 read_element(table->functions, 2 * (uint64_t)index + 1));
	uint32_t n_tables, n_data;

	*ret = (struct go_function){
		.start = pclntab_function_start(table, index),
		.end = pclntab_function_start(table, index + 1),
	};
	reader_skip(&record, 4); /* its start again */
	ret->name = pclntab_name(table, reader_unsigned(&record, 4));
	reader_skip(&record, 8); /* its arguments' size and its call of deferreturn */
	ret->frame_sizes = reader_unsigned(&record, 4);
	ret->files = reader_unsigned(&record, 4);
	ret->lines = reader_unsigned(&record, 4);
	n_tables = reader_unsigned(&record, 4);
	ret->unit = reader_unsigned(&record, 4);
	ret->start_line = table->is_1_18 ? 0 : reader_unsigned(&record, 4);
	reader_skip(&record, 1); /* its kind */
	ret->writes_sp = reader_unsigned(&record, 2) & FLAG_WRITES_SP;
	n_data = reader_byte(&record);

	if (n_tables > PCDATA_INLINE_INDEX && n_data > FUNCDATA_INLINE_TREE) {
		ret->inline_indexes = read_element(record, PCDATA_INLINE_INDEX);
		ret->inline_tree =
			reader_at(table->function_data,
				  read_element(record, (uint64_t)n_tables + FUNCDATA_INLINE_TREE));
	}
	return !record.failed && ret->start < ret->end;
}

struct go_values go_values_begin(const struct pclntab *table, const struct go_function *function,
				 uint32_t offset)
{
	return (struct go_values){
		.encoded = reader_at(table->values, offset ? offset : UINT64_MAX),
		.quantum = table->quantum,
		.end = function->start,
		.value = -1,
	};
}

bool go_values_next(struct go_values *values)
{
	uint32_t zigzag = reader_uleb(&values->encoded);

	if (!zigzag && values->has_begun)
		return false;
	values->has_begun = true;
	values->value = (uint32_t)values->value + (zigzag >> 1 ^ -(zigzag & 1));
	values->start = values->end;
	values->end += (uint32_t)reader_uleb(&values->encoded) * (uint64_t)values->quantum;
	return !values->encoded.failed;
}

int32_t pclntab_value(const struct pclntab *table, const struct go_function *function,
		      uint32_t offset, uint64_t address)
{
	for (struct go_values values = go_values_begin(table, function, offset);
	     go_values_next(&values);)
		if (address < values.end)
			return values.value;
	return -1;
}

bool pclntab_inlined_call(const struct pclntab *table, const struct go_function *function,
			  int64_t index, struct go_inlined_call *ret)
{
	struct reader call =
		reader_at(function->inline_tree,
			  table->is_1_18 ? index * INLINED_BYTES_1_18 + INLINED_NAME_1_18 :
					   index * INLINED_BYTES + INLINED_NAME);

	ret->name = pclntab_name(table, reader_unsigned(&call, 4));
	ret->address = function->start + reader_unsigned(&call, 4);
	ret->start_line = table->is_1_18 ? 0 : reader_unsigned(&call, 4);
	return index >= 0 && !call.failed && ret->name[0];
}
