/* The work of an agent that writes no trace, so that it alone hangs if a job's file system does. */
#pragma once

#include "lib/protocol/message.h"

/* Answers the `path`, `inode` and `pid` of the request with `components`, or with `unknown`. */
void layouts_answer(const struct dft_message *request, struct dft_message *reply);
