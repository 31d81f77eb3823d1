/*
 * What a summary holds, for this folder alone. Every table has a limit, and together they keep its
 * text under SUMMARY_SIZE_MAX once the intervals and the folders are few enough.
 */
#pragma once

#include "counts.h"
#include "daemon/pfw/json.h"
#include "daemon/pfw/trace_state.h"
#include "lib/base/hash_table.h"
#include "lib/base/number_map.h"
#include "names.h"

#define INTERVALS 64
#define MOUNTS_MAX 20
#define FOLDERS_MAX 96
#define FILES_LISTED 100
#define SERIES_MAX 192
#define RECENT_SERIES_BITS 6
#define RECENT_SERIES (1 << RECENT_SERIES_BITS)
#define SLOW_CALLS_MAX 50
#define PROGRAMS_MAX 48
#define THREAD_NAMES_MAX 96
#define SPANS_MAX 32
#define FACTS_MAX 8
#define PROGRAM_NAME_MAX 64

/* Intervals of 2^shift seconds, aligned to the epoch so that those of all nodes line up. */
struct axis {
    unsigned shift;
    uint64_t first; /* counted from the epoch */
    unsigned count;
};

/* One class of calls in one folder. */
struct profile {
    struct call_counts counts;
    uint64_t async_ns, most_ns;
    uint64_t latencies[LATENCY_BUCKETS], sizes[SIZE_BUCKETS];
    uint64_t calls_over_time[INTERVALS], bytes_over_time[INTERVALS], ns_over_time[INTERVALS];
};

struct folder_row {
    uint64_t key;
    UT_hash_handle hh;
    unsigned mount;
    bool has_subfolders; /* it holds calls from folders beneath it */
    bool is_partial;     /* some of its own may be in a folder above it */
    double weight;       /* while rows are ranked */
    struct profile *profiles[CALL_CLASSES];
    size_t length;
    char path[SHORT_NAME_SIZE];
};

struct file_row {
    uint64_t hash; /* of its whole path */
    unsigned mount;
    bool is_partial; /* it may have been forgotten once */
    double weight;
    struct call_counts counts;
    uint64_t bytes[CALL_CLASSES];
    char path[];
};

struct mount_row {
    char path[SHORT_NAME_SIZE], fstype[FSTYPE_MAX];
    size_t length;
    uint64_t hash; /* of its whole path */
    bool is_whole; /* `path` is not shortened, so its folders begin with it */
};

/* The calls of one name on one mount, as DFTracer's sums. It has no padding, and is hashed whole.
 */
struct series_key {
    char name[24], via[12];
    uint16_t error; /* 0 for several, past SERIES_MAX */
    uint8_t mount;
    uint8_t has_failed : 1, moves_bytes : 1, has_storage_bytes : 1, has_waited : 1, unused : 4;
};

struct series {
    uint64_t hash;
    UT_hash_handle hh;
    struct series_key key;
    struct call_sums cells[INTERVALS];
};

/* Spares a call the making of its key. */
struct recent_series {
    uint64_t rest; /* all of the key but its two names */
    struct series *series;
};

struct slow_call {
    uint64_t ns, start_ns, bytes;
    uint32_t pid, tid, error;
    unsigned mount;
    bool is_unfinished;
    char name[24], program[PROGRAM_NAME_MAX], path[SHORT_NAME_SIZE];
};

/* A program's totals, or those of its threads of one name. */
struct usage_row {
    char program[PROGRAM_NAME_MAX], thread[16];
    struct usage usage;
};

struct usage_table {
    size_t count, limit;
    struct usage_row *rows;
};

struct spans {
    size_t count;
    struct span {
        uint64_t start_ns, end_ns, events;
    } list[SPANS_MAX];
};

/* Its times are since the epoch. */
struct summary {
    pthread_mutex_t mutex;
    const struct trace_style *style;
    char job_id[JOB_VALUE_MAX];
    uint32_t uid;
    size_t fact_count;
    struct {
        char key[24], value[SHORT_NAME_SIZE];
    } facts[FACTS_MAX];
    uint64_t start_ns;
    struct axis axis;
    struct call_counts total;
    uint32_t generation; /* changes when rows are freed */

    size_t mount_count;
    struct mount_row mounts[MOUNTS_MAX]; /* the first is OTHER_NAME */
    struct folder_row *folders;
    uint64_t pruning_spent_ns;      /* see folders.c */
    struct folder_row *last_folder; /* that a file was found in, until rows are freed */
    struct file_row **files;        /* in the order in which they came */
    struct number_map files_by_hash;
    bool has_forgotten_files;
    struct series *series;
    struct recent_series recent_series[RECENT_SERIES];
    size_t slow_count;
    struct slow_call slow_calls[SLOW_CALLS_MAX]; /* the slowest first */
    struct usage_table programs, threads;
    bool lacks_runnable;

    struct spans losses, gaps;
    uint64_t gap_ns;
    struct omissions earlier; /* of the summary that it continues */
};

static inline void set_text(char *place, size_t size, const char *text)
{
    strncpy(place, text ?: "", size - 1);
    place[size - 1] = '\0';
}

/* summary.c */

/* Lengthens the axis as far as that time, and returns its interval. */
unsigned axis_reach(struct summary *summary, uint64_t time_ns);
void axis_coarsen(struct summary *summary);
/* 0 if there is no room for it. */
unsigned mount_find(struct summary *summary, const char *path, size_t length, const char *fstype);
void series_add(struct summary *summary, struct series_key key, uint64_t time_ns,
                const struct call_sums *sums);
/* Returns where to put a call that took so long, or NULL if it is not among the slowest. */
struct slow_call *slow_call_insert(struct summary *summary, uint64_t ns);
void spans_add(struct spans *spans, struct span span);
void gap_add(struct summary *summary, uint64_t start_ns, uint64_t end_ns);

/* folders.c */

/* The row of that folder, or of one above it. `is_settled` is false if it may yet get its own. */
struct folder_row *folder_find(struct summary *summary, unsigned mount, const char *path,
                               size_t length, bool *is_settled);
struct profile *folder_profile(struct folder_row *folder, enum call_class op);
void profile_add(struct profile *total, const struct profile *more);
/* NULL-terminated, the busiest first. */
struct folder_row **folders_ranked(struct summary *summary);
/* Leaves that many, and the mount points. */
void folders_prune(struct summary *summary, size_t kept);
void folders_free(struct summary *summary);

/* files.c */

struct file_row *file_find(struct summary *summary, unsigned mount, const char *path,
                           uint64_t hash);
/* NULL-terminated, the busiest first. */
struct file_row **files_ranked(struct summary *summary);
void file_rows_free(struct summary *summary);

/* usage.c */

void usage_add(struct usage_table *table, const char *program, const char *thread,
               const struct usage *more);

/* resume.c */

void summary_resume(struct summary *summary, const struct dft_message *settings);
