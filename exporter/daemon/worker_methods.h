#pragma once

#include "exporter/worker/method.h"

/* Every call that `cpulens worker` answers. It ends with NULL. */
extern const struct worker_method *const worker_methods[];
