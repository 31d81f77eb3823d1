/* The threads that a status or a summary shows to be held up. */
#pragma once

#include "lib/base/basics.h"

#include <jansson.h>

/* Its calls `in_flight` and its `waits` as one list, with each thread once and an `age_seconds`. */
json_t *stalls_in(const json_t *recording);

/* Of a stall or of a thread in `stacks`: "flock", "a page fault" and so on. */
const char *call_in_words(const json_t *thread);
/* Its file, pipe or socket, and a lock's holder; or "". It is not yet safe for a terminal. */
char *object_in_words(const json_t *thread);
