/* io_uring and Linux AIO: each request waits for its completion, and is then a call. */
#pragma once

#include "daemon/capture/process.h"

/* How many of the process's requests on that audience's data are waiting. */
size_t async_queue_depth(const struct process *process, uint8_t audience);
