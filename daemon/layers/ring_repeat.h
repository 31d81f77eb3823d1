/* Making a whole record of a repeat in a region ring, which the program may be changing. */
#pragma once

#include "lib/protocol/region_ring.h"

/* In bytes. Both are 0 for nonsense. */
struct expansion {
    uint32_t repeat, record;
};

/* `first` is the word at `offset` in the chunk. `record` has room for the largest model. */
struct expansion ring_expand_repeat(void *record, const char *chunk, unsigned offset,
                                    struct dft_repeat first);
