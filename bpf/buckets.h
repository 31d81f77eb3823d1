/* The buckets of every histogram. A tally's calls share theirs, so that sums give exact counts. */
#pragma once

#include "sizes.h"

/* The most that each bucket holds. One more holds the rest. */
/* clang-format off */
#define LATENCY_BOUNDS(BOUND)                                                              \
    BOUND(10000) BOUND(30000) BOUND(100000) BOUND(300000) BOUND(1000000) BOUND(3000000)    \
    BOUND(10000000) BOUND(30000000) BOUND(100000000) BOUND(300000000) BOUND(1000000000)    \
    BOUND(3000000000) BOUND(10000000000) BOUND(30000000000)
/* Darshan's, so that a site can compare. */
#define SIZE_BOUNDS(BOUND)                                                                 \
    BOUND(100) BOUND(1 << 10) BOUND(10 << 10) BOUND(100 << 10) BOUND(1 << 20)              \
    BOUND(4 << 20) BOUND(10 << 20) BOUND(100 << 20) BOUND(1 << 30)
/* clang-format on */

enum { LATENCY_BUCKETS = 15, SIZE_BUCKETS = 10 };

#define PASS_BOUND(bound) \
    if (value <= (bound)) \
        return bucket;    \
    bucket++;

static inline __attribute__((always_inline)) unsigned latency_bucket(__u64 value)
{
    unsigned bucket = 0;

    LATENCY_BOUNDS(PASS_BOUND)
    return bucket;
}

static inline __attribute__((always_inline)) unsigned size_bucket(__u64 value)
{
    unsigned bucket = 0;

    SIZE_BOUNDS(PASS_BOUND)
    return bucket;
}
