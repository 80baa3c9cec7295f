#pragma once

#include "exporter/runtimes/wait_rule.h"

#define PHP_KIND "php"
#define PHP_MAPPING "[php]"

extern const struct wait_knowledge php_waits;
