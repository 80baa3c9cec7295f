#pragma once

#include "exporter/runtimes/wait_rule.h"

extern const struct wait_knowledge dotnet_waits;
