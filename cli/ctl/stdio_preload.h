/* The wrapper that `run --layers stdio` preloads into its command. */
#pragma once

#include "lib/base/failure.h"

/* Fails if the wrapper was not installed with this program, or LD_PRELOAD cannot name it. */
int stdio_preload_check(struct failure *failure);

/* Adds it to LD_PRELOAD, after the user's own libraries. */
void stdio_preload_export(void);
