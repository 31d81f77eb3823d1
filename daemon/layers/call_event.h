/* From a syscall, or a request that stands for one, to its events. */
#pragma once

#include "daemon/capture/process.h"
#include "daemon/kernel/operations.h"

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

/*
 * Fills in all that a record has, with `targets` as room for its two. Returns -EINVAL and -EAGAIN
 * as a reader does.
 */
int call_read(struct process *process, const struct call_record *record, size_t fixed_size,
              size_t size, struct call_facts *call, struct target targets[2]);
void call_deliver(struct process *process, uint8_t audience, const struct call_facts *call);
