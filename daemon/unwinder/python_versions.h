/* Where each version of CPython keeps what the walker reads. */
#pragma once

#include "bpf/python.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#define OLDEST_MINOR 9
#define NEWEST_MINOR 14

/* Of a struct _gil_runtime_state, from last_holder on. */
#define GIL_TAIL_SIZE (24 + 2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t)))

/* All but the addresses. False for a version that is not known. */
bool python_offsets(int minor, bool is_free_threaded, struct python_layout *layout);

/* From 3.13, _PyRuntime begins with a table of offsets for debuggers. */
#define FIRST_SELF_DESCRIBED_MINOR 13

struct debug_offsets {
    char cookie[8];
    __u64 version;
    __u64 is_free_threaded;
    __u64 words[92];
};

/* Takes the offsets that vary among builds, and checks the rest. False if they differ. */
bool python_apply_debug_offsets(int minor, const struct debug_offsets *offsets,
                                struct python_layout *layout);
