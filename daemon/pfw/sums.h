/* Calls summed by file, name and interval, until they are written as DFTracer's counters. */
#pragma once

#include "bpf/records.h"
#include "trace.h"

/* With a real tid, dftracer-analyzer drops a sum that has a whole event beside it. */
#define SUM_TID 0

/* The strings are constants, and are compared by address. */
struct sum_key {
    uint64_t file_hash;
    uint64_t interval_start_ns;
    const char *name, *category;
    const char *syscall;  /* if it differs */
    const char *via, *op; /* of an asynchronous call */
    uint32_t error;
    uint8_t moves_bytes, has_storage_bytes, has_waited;
    uint8_t kept_in_doubt; /* there is no padding, since keys are compared as bytes */
};

void sums_add(struct trace *trace, const struct sum_key *key, const struct call_sums *sums);
/* Writes those whose interval ended before that time. */
void sums_write(struct trace *trace, uint64_t before_ns);
/* The memory that they hold. */
size_t sums_size(const struct trace *trace);
void sums_merge(struct call_sums *total, const struct call_sums *sums);

/* The args of a sum's line. */
char *sums_put_counts(char *out, const struct call_sums *sums, bool moves_bytes,
                      bool has_storage_bytes);
char *sums_put_times(char *out, const struct call_sums *sums, uint64_t unit_ns, uint64_t *carry);
char *sums_put_durations(char *out, struct trace *trace, const char *name,
                         const struct call_sums *sums);

/* The start of the interval that holds that time. */
static inline uint64_t sums_interval_of(const struct trace_style *style, uint64_t time_ns)
{
    return time_ns - (time_ns + style->wall_offset_ns) % style->interval_ns;
}

/* An interval may have begun before the monotonic clock did, so its start may have wrapped. */
static inline bool sums_have_ended(const struct trace *trace, uint64_t start_ns, uint64_t before_ns)
{
    return start_ns + trace->style->interval_ns < before_ns;
}
