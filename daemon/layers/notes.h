/* Where libdftracer's probes are in an ELF file, by the file's own USDT notes. */
#pragma once

#include "lib/base/basics.h"

#define PROBE_SITES_MAX 8

struct probe_site {
    uint64_t offset; /* in the file, as is the semaphore's */
    uint64_t semaphore;
};

/*
 * Returns how many sound sites it found: a nop in code, with a semaphore in writable data. Without
 * `traps` it prefers `arm`, which is never reached, and so only sets the semaphore. A negative
 * errno if the file cannot be read.
 */
int notes_find_probes(int fd, bool traps, struct probe_site sites[PROBE_SITES_MAX]);
