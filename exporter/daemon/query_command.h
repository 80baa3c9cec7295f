#pragma once

/* `cpulens query`: /profile, straight from a store's files. Returns the exit status. */
int query_main(char **arguments);
