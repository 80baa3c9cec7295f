#include "exporter/stacks/file_load.h"

#include <errno.h>

#include "exporter/base/log.h"
#include "exporter/runtimes/interpreter_method.h"
#include "exporter/unwind/table_method.h"

static int read_file(const struct worker_file *file, struct worker *worker, struct file_load *ret,
		     struct error *err)
{
	g_autoptr(GBytes) table = NULL;

	int r = unwind_table_request(worker, file, &table, err);
	if (r < 0)
		return r;

	/* If this fails, the load must fail too, or an interpreter would never get its frames. */
	r = interpreter_request(worker, file, &ret->interpreter, &ret->coroutines, err);
	if (r == -ENOTSUP)
		ret->unwalkable = *err;
	else if (r < 0)
		return r;
	ret->table = g_steal_pointer(&table);
	return 0;
}

void file_load(const struct worker_file *file, struct worker *worker, struct file_load *ret)
{
	struct error err;

	ret->result = read_file(file, worker, ret, &err);
	if (ret->result < 0)
		log_debug("%s", err.message);
}
