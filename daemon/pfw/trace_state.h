/* What a trace file in the making holds. */
#pragma once

#include "daemon/output/output.h"
#include "json.h"
#include "lib/base/number_map.h"

#define FORMAT_VERSION 1

/* What every trace of a recording has in common. */
struct trace_style {
    char host[65];
    uint64_t wall_offset_ns; /* the wall clock less the monotonic one, when the recording began */
    int clock_synced;        /* 0 or 1; -1 if the kernel would not say */
    long clock_error_us;
    uint64_t interval_ns, min_duration_ns; /* 0 unless calls are summed so */
    uint64_t unit_ns;
    const char *unit_name;
    bool tids;
    char layers[160], uncovered[160]; /* comma-separated */
};

/* Who a trace is about. */
struct trace_subject {
    uint32_t ppid, host_pid, ns_pid;
    uint64_t start_ns;
    const char *app;
    const char *command;
    const char *affinity;      /* a JSON array, or NULL */
    const char *rank, *job_id; /* empty if unknown */
    const char *more_args;     /* JSON for `start`, with a comma before each; or NULL */
    const char *suffix;        /* for the file's name, or NULL */
};

struct named_file {
    uint64_t hash;
    char digits[HASH_DIGITS];
    uint32_t pending_at; /* 1 + its index in the trace's pending_files, or 0 */
    bool mount_written, layout_asked;
    char path[];
};

/* What is not yet in the ledger. */
struct pending_file {
    struct named_file *file;
    struct activity activity;
};

/* What each of a trace's lines says of its process and its host. */
struct stamp {
    char pid_text[32], host_text[48];
    size_t pid_length, host_length;
};

struct last_ending {
    struct slow_number ts, id;
};

struct named_stack {
    uint64_t hash;
    UT_hash_handle hh;
};

struct trace {
    const struct trace_style *style;
    struct ledger *ledger;
    struct output *output;
    struct output_file *file; /* once the header is written */
    struct reel *reel;        /* takes the text in place of a file; see keeper.h */
    bool exact_name;
    bool wanted;        /* it holds more than forks, execs and exits, so it will become a file */
    bool end_truncated; /* a string for `app` or `used` was cut */
    uint32_t pid;
    char *text; /* lines, and shorthand for others; see shorthand.h */
    size_t size, capacity;
    size_t shorthand_count, first_shorthand_at, last_shorthand_at;
    uint64_t oldest_ns; /* when the text began */
    uint64_t latest_ns; /* of the times in its lines */
    uint64_t next_id, events, lost, skipped_hooks, left_out;
    uint64_t events_in_text; /* lost if it cannot be written */
    struct sum_table *sums;
    uint64_t first_sum_ns; /* when their earliest interval began */
    struct region_sum *region_sums;
    uint64_t first_region_sum_ns;
    size_t region_sums_size;
    uint64_t carried_ns[32];
    struct activity pending; /* of events with no file */
    struct pending_file *pending_files;
    size_t pending_count, pending_capacity;
    struct number_map names;
    struct name_block *name_blocks;
    struct named_file *cwd;
    struct named_stack *stacks;
    size_t names_size, end_size;
    struct stamp stamp;
    struct slow_number last_tid;
    struct last_ending last_ending;
    json_t *app_metadata, *used;
};

/* From the monotonic clock to the trace's. */
static inline uint64_t trace_time(const struct trace_style *style, uint64_t ns)
{
    ns += style->wall_offset_ns;
    return style->unit_ns == 1000 ? ns / 1000 : ns / style->unit_ns; /* a constant divides faster */
}
