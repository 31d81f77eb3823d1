/* The part of root's `top` that ranks the node's jobs by user and mount. */
#pragma once

#include "figures.h"

/*
 * A row for each user and mount that was in use between two statuses, heaviest on metadata first.
 * Where that is several jobs, the heaviest of them follow it. NULL if the status has no jobs' load.
 */
json_t *job_load_rows(const json_t *status, const json_t *before);
/* A heading and up to `count` of them. */
void job_load_print(FILE *out, const json_t *rows, size_t count, int width);
