/*
 * Reading a region ring. The program may write anything there at any time, so each word is loaded
 * once, each record is copied before it is looked at, and each call has a bound.
 */
#pragma once

#include "daemon/capture/process.h"
#include "lib/protocol/region_ring.h"

#define RING_FAULTS_MAX 16

struct ring_reader {
    struct dft_ring *ring;
    int64_t clock_shift_ns; /* of the program's clock. Copies of records have ours */
    unsigned next_lane;
    unsigned faults; /* at RING_FAULTS_MAX, no more is read */
    struct lane_reader {
        uint32_t position, lost_taken;
        bool keeps_chunk; /* a thread may yet write to a record that was skipped */
        uint64_t stuck_since_ns;
    } lanes[DFT_LANES];
};

struct ring_visitor {
    /* The header is left to fill in. Returns false for nonsense. */
    bool (*take)(void *context, struct region_record *record);
    void (*lose)(void *context, struct loss loss);
    void *context;
};

enum ring_reading {
    READ_SOME,
    READ_ALL,
    READ_LAST, /* also what lies behind a record that its thread has not completed */
};

void ring_reader_init(struct ring_reader *reader, struct dft_ring *ring, int64_t clock_shift_ns);
/*
 * Leaves what ended after `until_ns`, and returns when the first of that ended: UINT64_MAX if there
 * is none, and 0 if it has not caught up.
 */
uint64_t ring_read(struct ring_reader *reader, enum ring_reading reading, uint64_t until_ns,
                   const struct ring_visitor *visitor);

/* Of lanes or rings, the one whose next record ended first, and when any other's did. */
struct turn {
    size_t first;
    uint64_t second_ns;
};

struct turn ring_next_turn(const uint64_t *next_ns, size_t count);

struct open_region {
    struct region_record record;
    struct dft_slot slot;
};

/* Adds the regions that are open to an array, which may begin as NULL. */
void ring_copy_open_regions(const struct ring_reader *reader, struct open_region **regions,
                            size_t *count);
