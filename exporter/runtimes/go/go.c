/* Go has no interpreter, so for its stacks this only warns about tables that we cannot read. */
#include <errno.h>

#include "exporter/runtimes/go/go_labels.h"
#include "exporter/runtimes/go/go_process.h"
#include "exporter/runtimes/go/go_waits.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/unwind/pclntab.h"

static int go_check_tables(const struct elf_file *file, struct interpreter *ret G_GNUC_UNUSED,
			   struct error *err)
{
	struct pclntab table;
	struct image image;

	if (!image_init(&image, file->elf) || !pclntab_is_expected(&image))
		return 0;
	if (!pclntab_init(&table, &image))
		return error_set(
			err, -ENOTSUP,
			"its table of Go functions has an unknown layout; build it with Go 1.18 to 1.27");
	if (table.function_data.failed)
		return error_set(
			err, -ENOTSUP,
			"its table of inlined Go calls has an unknown layout; build it with Go 1.18 to 1.27");
	return 0;
}

const struct runtime go_runtime = {
	.name = "Go",
	.find_labels = go_find_labels,
	.find_interpreter = go_check_tables,
	.waits = &go_waits,
	.coroutines = &goroutines,
};
