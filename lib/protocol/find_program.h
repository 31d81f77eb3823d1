/* Finding the dftracerd that a private daemon is started from. */
#pragma once

#include <stdbool.h>

/* `path` and `scratch` hold PATH_MAX bytes each, which a program's stack may not have room for. */
bool dft_find_daemon(char *path, char *scratch);
