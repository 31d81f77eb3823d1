/* Calls summed by file, name and interval, until they are written as DFTracer's counters. */
#pragma once

#include "bpf/records.h"
#include "trace.h"

/* The strings are constants, and are compared by address. */
struct sum_key {
    uint64_t file_hash;
    uint64_t interval_start_ns;
    const char *name, *category;
    const char *syscall;  /* if it differs */
    const char *via, *op; /* of an asynchronous call */
    uint32_t error;
    uint8_t moves_bytes, has_storage_bytes;
    uint16_t kept_in_doubt; /* there is no padding, since keys are compared as bytes */
};

void sums_add(struct trace *trace, const struct sum_key *key, const struct call_sums *sums);
/* Writes those whose interval ended before that time. */
void sums_write(struct trace *trace, uint64_t before_ns);
/* The memory that they hold. */
size_t sums_size(const struct trace *trace);
