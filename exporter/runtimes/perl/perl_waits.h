#pragma once

#include "exporter/runtimes/wait_rule.h"

#define PERL_KIND "perl"
#define PERL_MAPPING "[perl]"

extern const struct wait_knowledge perl_waits;
