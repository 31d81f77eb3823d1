/* Asking a daemon what a job's threads are doing now. */
#pragma once

#include "lib/options/options.h"

#include <jansson.h>

/* For the --pid or the --job of these options, on this node. `timeout` may be NULL. */
int stacks_make_request(const char *pid, const char *job, const char *timeout,
                        struct dft_message *request, struct failure *failure);
/* The JSON of a reply to that, or NULL. */
json_t *stacks_in_reply(const struct dft_message *reply);

/* This node's part of `stacks`. */
int stacks_here(struct options *options, json_t **answer, struct failure *failure);
