/* Starting the daemon's parts, and the loop that accepts clients until it is time to end. */
#pragma once

#include "connection.h"

/*
 * Loads the programs and starts the shards, by `config`. Call it before any other thread starts.
 * Unless it `needs_kernel`, a daemon that cannot load them serves regions alone.
 */
int server_prepare(bool needs_kernel, struct failure *failure);

/*
 * Returns after SIGTERM, SIGINT or SIGHUP, or when a private daemon has nothing left to do, with
 * every file complete and the hooks off. `listener` may be -1.
 */
void server_run(int listener, enum door door);
