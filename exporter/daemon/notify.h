#pragma once

/* Tells the service manager, if there is one, of a state such as "READY=1". See sd_notify(3). */
void notify_manager(const char *state);
