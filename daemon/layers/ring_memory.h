/* Finding a process's region rings, and mapping them so that it cannot make the daemon fault. */
#pragma once

#include "lib/base/basics.h"
#include "lib/protocol/region_ring.h"

#include <sys/types.h>

#define RINGS_MAX 8 /* to a process. Further copies of the library use the probe */

struct ring_file {
    int fd; /* negative if it cannot be opened */
    ino_t inode;
    uint64_t probe;
};

struct ring_files {
    size_t count;
    struct ring_file files[RINGS_MAX];
};

/*
 * The rings that the process made for itself. One may be its descriptor `given`, for a daemon that
 * may not open mappings. This may block for ever on the process's memory.
 */
void ring_files_open(struct ring_files *rings, int proc, pid_t own_pid, int given);
void ring_files_close(struct ring_files *rings);

/* NULL if it cannot. */
struct dft_ring *ring_map(const struct ring_file *file);
void ring_unmap(struct dft_ring *ring);
/* Makes us its one reader until it is unmapped, unless another daemon is. */
bool ring_claim(const struct ring_file *file);

/*
 * Root can shrink a ring that has no seal, and a page of any may be refused. To the end of the
 * block, such a page reads as zeroes.
 */
#define GUARDED(ring) \
    CLEANUP(ring_unguard) __attribute__((unused)) struct dft_ring *guarded_before = ring_guard(ring)

struct dft_ring *ring_guard(struct dft_ring *ring);
void ring_unguard(struct dft_ring **before);
