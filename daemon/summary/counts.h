/* What summaries and meters count of calls. */
#pragma once

#include "bpf/buckets.h"
#include "daemon/pfw/event.h"

#define OTHER_NAME "(other)" /* of whatever is past a limit, or has no name */

struct call_counts {
    uint64_t calls, errors, bytes;
    uint64_t ns; /* that threads waited, so without asynchronous requests */
};

extern const char *const call_class_names[CALL_CLASSES];

/* A whole call, or a tally. */
struct counted_call {
    enum call_class op;
    struct call_counts counts;
    struct call_sums sums;
};

/* Of processes, or of threads. */
struct usage {
    uint64_t count, life_ns;
    uint64_t calls, bytes, io_ns, most_io_ns;
    uint64_t running_ns, runnable_ns;
};

/* What a recording has missed, beside lost events. */
struct omissions {
    uint64_t left_out_processes, unsupported_calls, skipped_hooks;
};

/* `start_ns` is the event's, unless it is clipped. False if the event is no I/O. */
bool counted_call_of(const struct event *event, uint64_t start_ns, struct counted_call *call);

static inline void call_counts_add(struct call_counts *total, const struct call_counts *more)
{
    total->calls += more->calls;
    total->errors += more->errors;
    total->bytes += more->bytes;
    total->ns += more->ns;
}

static inline bool class_moves_bytes(enum call_class op)
{
    return op == CLASS_READ || op == CLASS_WRITE;
}

/* The largest of its parts of the total's calls, bytes and time. */
double call_counts_weight(const struct call_counts *counts, const struct call_counts *total);
