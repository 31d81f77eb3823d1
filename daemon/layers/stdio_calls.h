/* Calls to stdio, which a preloaded library reports through the probe. */
#pragma once

#include "daemon/capture/process.h"

/* A failed fopen has no stream, so it takes its name from the open beneath it. */
void stdio_note_failed_open(struct process *process, uint32_t tid, uint64_t start_ns,
                            const struct target *target);
