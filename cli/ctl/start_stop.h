/* Starting a recording of what is already running. */
#pragma once

#include "lib/options/options.h"

/* Of the --pid, --cgroup or --job. Returns the connection. */
int start_recording(struct options *options, struct dft_message *reply, struct failure *failure);

/* Adds the ID, --pid, --job or --all to a request that has its `op`. */
int add_selection(const struct options *options, struct dft_message *request,
                  struct failure *failure);
