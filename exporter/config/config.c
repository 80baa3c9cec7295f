#include "exporter/config/config.h"

#include <errno.h>

#include "exporter/config/layer.h"

#define MAX_FILE_BYTES (1 << 20)

/* In the order of precedence. */
enum {
	LAYER_ARGUMENTS,
	LAYER_FILE,
	LAYER_DEFAULTS,
	LAYER_COUNT
};

struct config {
	GPtrArray *flags;
	GHashTable *layers[LAYER_COUNT];

	char **arguments;
	char *file_text; /* kept for the next parse, since a pipe can be read only once */
	size_t file_bytes;
};

static const struct setting *find(const struct config *config, const char *name)
{
	const struct setting *setting = NULL;

	for (int i = 0; i < LAYER_COUNT && !setting; i++)
		setting = g_hash_table_lookup(config->layers[i], name);
	return setting;
}

static void flag_free(void *flag)
{
	g_free((char *)((struct flag *)flag)->name);
	g_free(flag);
}

struct config *config_new(char *const *arguments)
{
	struct config *config = g_new0(struct config, 1);

	config->flags = g_ptr_array_new_with_free_func(flag_free);
	config->arguments = g_strdupv((char **)arguments);
	for (int i = 0; i < LAYER_COUNT; i++)
		config->layers[i] = layer_new();
	return config;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (int i = 0; i < LAYER_COUNT; i++)
		g_hash_table_unref(config->layers[i]);
	g_ptr_array_unref(config->flags);
	g_strfreev(config->arguments);
	g_free(config->file_text);
	g_free(config);
}

int config_declare(struct config *config, const struct flag *flag, struct error *err)
{
	struct error cause;

	if (flag_find(config->flags, flag->name))
		return error_set(err, -EEXIST, "--%s is declared twice", flag->name);
	if (flag_check(flag, &cause) < 0)
		return error_set(err, -EINVAL, "--%s: %s", flag->name, cause.message);

	struct flag *copy = g_memdup2(flag, sizeof(*flag));

	copy->name = g_strdup(flag->name);
	g_ptr_array_add(config->flags, copy);

	g_autofree char *place = g_strconcat("the default of --", flag->name, NULL);
	struct setting *setting = layer_ensure(config->layers[LAYER_DEFAULTS], copy, place);
	const char *unset = flag->type == FLAG_SWITCH ? "false" : "";

	if (!flag->default_value && flag->max_values)
		return 0;
	return setting_add(setting, flag->default_value ?: unset, err);
}

const GPtrArray *config_flags(const struct config *config)
{
	return config->flags;
}

static int read_file(struct config *config, const char *path, struct error *err)
{
	g_autofree char *text = g_malloc0(MAX_FILE_BYTES + 1);
	AUTO(fclose) FILE *file = fopen(path, "re");
	size_t size_bytes = file ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;

	if (!file || ferror(file))
		return error_set(err, -EIO, "--config.file: cannot read %s: %m", path);
	if (size_bytes > MAX_FILE_BYTES)
		return error_set(err, -EFBIG, "%s: larger than the limit of 1MB", path);
	config->file_text = g_memdup2(text, size_bytes + 1);
	config->file_bytes = size_bytes;
	return 0;
}

int config_parse(struct config *config, flag_filter *skip, struct error *err)
{
	const struct layer_reader arguments = { config->layers[LAYER_ARGUMENTS], config->flags,
						skip };
	const struct layer_reader file = { config->layers[LAYER_FILE], config->flags, skip };

	g_hash_table_remove_all(arguments.layer);
	g_hash_table_remove_all(file.layer);

	int r = layer_read_arguments(&arguments, config->arguments, err);
	const char *path = config_text(config, "config.file");

	if (r < 0 || !path || !*path)
		return r;
	r = config->file_text ? 0 : read_file(config, path, err);
	return r < 0 ? r : layer_read_json(&file, path, config->file_text, config->file_bytes, err);
}

const char *const *config_list(const struct config *config, const char *name)
{
	static const char *const none[] = { NULL };
	const struct setting *setting = find(config, name);

	return setting ? (const char *const *)setting->values->data : none;
}

const char *config_text(const struct config *config, const char *name)
{
	return config_list(config, name)[0];
}

int64_t config_number(const struct config *config, const char *name)
{
	const struct setting *setting = find(config, name);

	return setting ? setting->number : 0;
}

bool config_is_given(const struct config *config, const char *name)
{
	return find(config, name) != g_hash_table_lookup(config->layers[LAYER_DEFAULTS], name);
}
