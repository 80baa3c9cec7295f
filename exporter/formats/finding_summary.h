/* A finding in words. */
#pragma once

#include "exporter/query/explain/finding.h"

/* As the API spells it. */
const char *finding_kind_name(enum finding_kind kind);

/* A few sentences, with its figures before and after. The caller frees them. */
char *finding_summary(const struct finding *finding);
