/* One trace file in the making: its lines, its names and its counts. Owned by one shard. */
#pragma once

#include "daemon/output/output.h"
#include "json.h"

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
    char layers[64], uncovered[32]; /* comma-separated */
};

/* Who a trace is about. */
struct trace_subject {
    uint32_t ppid, host_pid, ns_pid;
    uint64_t start_ns;
    const char *app;
    const char *command;
    const char *affinity;      /* a JSON array, or NULL */
    const char *rank, *job_id; /* empty if unknown */
};

struct named_file {
    uint64_t hash;
    char digits[HASH_DIGITS];
    struct activity pending; /* not yet in the ledger */
    struct named_file *next_pending;
    bool mount_written;
    bool kept_in_doubt;      /* it may lie outside the data dirs */
    bool storage_is_counted; /* by the kernel, on its file system */
    UT_hash_handle hh;
    char path[];
};

struct trace {
    const struct trace_style *style;
    struct ledger *ledger;
    struct output *output;
    struct output_file *file; /* once the header is written */
    bool exact_name;
    bool wanted;        /* it holds more than forks, execs and exits, so it will become a file */
    bool end_truncated; /* a string for `app` or `used` was cut */
    uint32_t pid;
    char *text;
    size_t size, capacity;
    uint64_t oldest_ns; /* when the text began */
    uint64_t next_id, events, lost, skipped_hooks, left_out;
    uint64_t events_in_text; /* lost if it cannot be written */
    struct sum *sums;
    uint64_t first_sum_ns; /* when their earliest interval began */
    uint64_t carried_ns[32];
    struct activity pending;
    struct named_file *names, *pending_names;
    struct named_file *cwd;
    size_t names_size;
    char pid_text[32], host_text[64];
    size_t pid_length, host_length;
    struct slow_number last_id, last_tid, last_ts;
    json_t *app_metadata, *used;
};

/* Takes over a reference to the output. */
struct trace *trace_new(const struct trace_style *style, struct ledger *ledger,
                        struct output *output, bool exact_name, uint32_t pid, const char *cwd);

/*
 * An event is: trace_begin, the name and cat at the cursor, trace_begin_args, more args, trace_end.
 * `room` is for text whose length varies; 1 KiB more is always there.
 */
char *trace_begin(struct trace *trace, size_t room);
char *trace_begin_args(struct trace *trace, char *out, uint32_t tid);
void trace_end(struct trace *trace, char *out, uint64_t start_ns, uint64_t end_ns);

/* A counter of file calls, up to its own args. */
char *trace_begin_counter(struct trace *trace, const char *name);
void trace_end_counter(struct trace *trace, char *out, uint64_t start_ns);

static inline char *put_file_doubt(char *out, const struct named_file *file)
{
    return file->kept_in_doubt ? PUT(out, ",\"filter_uncertain\":1") : out;
}

/* From the monotonic clock to the trace's. */
uint64_t trace_time(const struct trace_style *style, uint64_t ns);

/* Counts I/O events or a region; `file` may be NULL. */
void trace_count(struct trace *trace, struct named_file *file, const struct activity *activity);

/* Writes the FH record at first sight. The result lasts until trace_forget_names. */
struct named_file *trace_name_file(struct trace *trace, const char *path, size_t length);
void trace_name_mount(struct trace *trace, struct named_file *file, const char *mount,
                      const char *fstype);
uint64_t trace_name_string(struct trace *trace, const char *text);
void trace_write_metadata(struct trace *trace, const char *key, const char *value, bool truncated);
/* An event of cat dftracer with a count. */
void trace_write_notice(struct trace *trace, const char *name, uint32_t tid, uint64_t start_ns,
                        uint64_t end_ns, uint64_t count);

/* While it is, events are counted as lost instead of written, and no name is written. */
bool trace_is_backed_up(const struct trace *trace);
bool trace_is_full(const struct trace *trace);
/* Bounds memory: if the names have grown many, forgets them, to be written again at next use. */
bool trace_forget_names(struct trace *trace);

/* `subject` is needed until the trace has a file. */
void trace_flush(struct trace *trace, const struct trace_subject *subject);
void trace_close(struct trace *trace, const struct trace_subject *subject, uint64_t end_ns);
