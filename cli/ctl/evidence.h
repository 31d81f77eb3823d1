/*
 * What `why` gathers on one node: an object with the recording's `summary`, and its `files`. Those
 * are its traces, and the threads as they were at its end. `is_cut` says that there are more.
 */
#pragma once

#include "lib/options/options.h"

#include <jansson.h>

/* The --duration, or else 10 s. */
uint64_t evidence_duration_ns(const struct options *options);

/* Of the --pid or the --job. Ctrl-C cuts the recording short. */
int evidence_of_running(struct options *options, const char *prefix, json_t **evidence,
                        struct failure *failure);
/* Of the command. Returns the status to exit with; if it never ran, there is no evidence. */
int evidence_of_command(struct options *options, const char *prefix, json_t **evidence);
