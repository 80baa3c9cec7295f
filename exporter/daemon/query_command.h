#pragma once

/* `cpulens query`: /profile, straight from a store's files. Returns the exit status. */
int query_main(char **arguments);
/* `cpulens explain`: the same for /api/v1/explain. */
int explain_main(char **arguments);
