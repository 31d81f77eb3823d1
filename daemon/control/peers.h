/* The other daemons on this node: a service, private ones, and `dftracerd attach`. */
#pragma once

#include "lib/base/failure.h"

/* Takes the first free beacon, and returns its listening socket or a negative errno. */
int peers_open_beacon(void);

/* Fails if another daemon records the process. */
int peers_check_free(int proc, struct failure *failure);
