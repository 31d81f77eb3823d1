/* What a session holds if it is a flight recorder. flight.h runs its life. */
#pragma once

#include "lib/base/failure.h"

#include <jansson.h>

/* What lookout.c remembers. */
struct lookout {
    uint64_t next_calls_ns, surveyed_ns;
    uint64_t silent_since_ns;                     /* the silence that has been told of */
    uint64_t still_since_ns, cpu_ns, next_cpu_ns; /* and the CPU time that it had used by then */
    bool is_stalled;
    uint64_t next_search_ns;
    bool has_passed_limit;
    /* Atomic. */
    uint64_t time_limit; /* in seconds since the epoch, or 0 */
    bool is_searching;
};

struct flight {
    uint64_t pause_ns, max_dumps;
    char *dump_on;

    pthread_mutex_t work; /* held for each dump, and guards these */
    struct lookout lookout;
    uint64_t until_ns; /* of the last dump */
    uint64_t resume_ns, automatic_dumps;
    bool is_closing;

    pthread_mutex_t mutex; /* for status, which must not wait for a dump */
    json_t *dumps;
    unsigned count;
    uint64_t skipped;
};

/* NULL unless the settings ask for one. */
struct flight *flight_new(const struct dft_message *settings);
void flight_free(struct flight *flight);
