/* The reply of GET /api/v1/alerts: each alert, with links to its profile and its findings. */
#pragma once

#include <glib.h>

/* `alerts` holds `struct alert`. */
GBytes *alert_list_json(const GArray *alerts, const char *external_url);
