#pragma once

#include "exporter/runtimes/wait_rule.h"

#define PYTHON_KIND "python"

extern const struct wait_knowledge python_waits;
