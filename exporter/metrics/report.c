#include "exporter/metrics/report.h"

void collector_report_add(struct collector_report *report, const char *feature, const char *problem)
{
	report->add(report->context, feature, problem);
}
