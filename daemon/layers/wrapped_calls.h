/* Calls to MPI and HDF5, which the libraries of lib/wrappers report among the regions. */
#pragma once

#include "daemon/capture/process.h"
#include "probe_record.h"

/* For a record whose level is DFT_IS_WRAPPED. Returns 0 or -EINVAL. */
int wrapped_deliver(struct process *process, uint8_t audience, struct probe_event *probe);

/* A library's file takes its name from the open beneath it, whether or not that succeeded. */
void wrapped_note_open(struct process *process, uint32_t tid, uint64_t end_ns,
                       const struct target *target);
/* The new program should say that it has loaded the wrappers. */
void wrapped_note_exec(struct process *process, uint64_t start_ns);
