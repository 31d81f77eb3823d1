/* What is known of a syscall, or of a request that stands for one. */
#pragma once

#include "daemon/capture/process.h"
#include "daemon/kernel/operations.h"

#include <fcntl.h>

struct call_facts {
    const struct syscall_row *row;
    const struct operation_row *operation; /* if it was asynchronous */
    uint32_t tid[VIEWS];
    uint32_t flags; /* enum event_flag */
    uint64_t start_ns, end_ns;
    int64_t ret;
    uint64_t count;
    int64_t storage_bytes; /* -1 if unknown */
    const __u64 *args;
    const struct target *targets; /* two, if its row has two */
    int64_t offsets[2];
    const char *text;
    const struct call_sums *sums; /* if it stands for many calls, summed by the kernel */
};

/* Only then does its mode mean anything. */
static inline bool open_creates(uint64_t flags)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}
