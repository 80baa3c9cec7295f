#pragma once

/* `cpulens events`. Returns the exit status. */
int pmu_listing_main(char **arguments);
