/*
 * A thread's sums of its fast calls. A rank may make millions a second, and a node has many ranks,
 * so they are summed here. Each sum is also shown in the ring, where a SIGKILL cannot take it.
 */
#ifndef DFT_WRAPPERS_MPI_SUMS_H
#define DFT_WRAPPERS_MPI_SUMS_H

#include "lib/emit.h"

#define FAST_NS 100000

static inline bool is_fast(const struct dft_event *call)
{
    return call->end_ns - call->start_ns < FAST_NS;
}

/* False if it cannot be summed. Its name is a constant. `bytes` is negative if it has none. */
bool mpi_sums_add(const struct dft_event *call, int64_t bytes);
void mpi_sums_write(void);

#endif
