#pragma once

#include "exporter/runtimes/wait_rule.h"

#define RUBY_KIND "ruby"
#define RUBY_MAPPING "[ruby]"

extern const struct wait_knowledge ruby_waits;
