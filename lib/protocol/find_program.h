/* Finding the dftracerd that a private daemon is started from. */
#pragma once

#include <stdbool.h>

/* What to do if there is none. A build by pip that could not make the daemon knows better. */
#ifndef DFTRACER_DAEMON_CURE
#define DFTRACER_DAEMON_CURE \
    "install it (its deb or rpm, or `pip install` of its source), or name it in DFTRACER_DAEMON"
#endif

/* `path` and `scratch` hold PATH_MAX bytes each, which a program's stack may not have room for. */
bool dft_find_daemon(char *path, char *scratch);
