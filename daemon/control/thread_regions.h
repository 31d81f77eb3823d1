/* The regions that each thread of a recorded process is in, for `status`, `top` and `stacks`. */
#pragma once

#include "daemon/recording/member.h"

#include <jansson.h>

/* For the member's shard: a few threads, each with `tid`, `regions` and `age_seconds`. */
json_t *thread_regions_of_member(struct member *member);

/* NULL if the process is not recorded. */
json_t *thread_regions_of_process(int proc);
/* The names, outermost first, for the thread that calls itself `own_tid`; or NULL. */
json_t *thread_regions_find(const json_t *threads, pid_t own_tid);
