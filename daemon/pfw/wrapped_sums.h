/* Sums of calls to MPI and HDF5. */
#pragma once

#include "encoder.h"

/* Writes what a thread has summed itself. */
void wrapped_sums_write(struct trace *trace, const struct event *sum,
                        const struct event_view *view);
/* Sums a call as a region with its file. False, with nothing done, if no sum could stand for it. */
bool wrapped_sums_add(struct trace *trace, const struct event *call, const struct event_view *view,
                      uint64_t ns);
