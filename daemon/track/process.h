/* A recorded process and its trace files. Only its shard's thread touches it. */
#pragma once

#include "identity.h"
#include "recording.h"

#define FILE_CACHE_SIZE 32
#define FAILED_OPENS 16
#define DIRECT_OPENS 16

struct process {
    struct process *prev, *next;
    uint32_t serial;
    struct process_entry *entry;
    struct recording *recording;
    bool ending; /* its fate was known before the last drain */
    bool did_io; /* the I/O layer has been on */

    struct app_name app;
    bool app_settled; /* a later exec no longer renames its trace */
    char *command, *cwd, *affinity;
    char job[JOB_FACTS][JOB_VALUE_MAX];

    struct trace *trace;
    struct trace *region_trace; /* where INIT named a log for regions alone */
    char *log;                  /* what INIT named */

    uint64_t kernel_lost_marked, unsupported_marked;
    uint64_t kernel_lost_seen, kernel_lost_seen_ns; /* and when that count was first seen */
    uint64_t lost;
    struct {
        uint64_t count, start_ns, end_ns;
    } gap; /* events that we dropped, not yet marked */
    struct activity activity;
    struct tally_watch *watches;
    struct waiting_request *requests;
    size_t request_count;
    uint64_t direct_opens[DIRECT_OPENS]; /* by slot, the key of the latest open into it */
    struct failed_open {
        uint32_t tid;
        uint64_t start_ns;
        char *path;
    } failed_opens[FAILED_OPENS]; /* by tid, for the fopen around each */

    struct known_file {
        uint64_t id;
        struct named_file *file; /* NULL if filtered out */
        uint32_t filter_generation;
    } file_cache[FILE_CACHE_SIZE];
};

struct process *process_new(struct process_entry *entry, struct recording *recording);
/* Completes its files, and frees it. */
void process_end(struct process *process);

void process_identify(struct process *process, const struct identity *identity);
void process_mark_gap(struct process *process, const struct gap_record *record);
/* Marks losses that no record has, once they are over: their thread has ended, or sleeps. */
void process_mark_quiet_gap(struct process *process, uint64_t time_ns);
void process_drop_event(struct process *process, uint64_t start_ns, uint64_t end_ns);
void process_drop_events(struct process *process, uint64_t count, uint64_t start_ns,
                         uint64_t end_ns);

struct trace *process_trace(struct process *process);
/* Whether to write an event to the trace now. If not, it has been counted as lost. */
bool process_admits(struct process *process, struct trace *trace, uint64_t start_ns,
                    uint64_t end_ns);
void process_count(struct process *process, struct trace *trace, struct named_file *file,
                   const struct activity *activity);
/* Call it once a trace has data: the first program to move any names the file. */
void process_settle_app(struct process *process);
const char *process_app(struct process *process);

/* Sends on what is full, or began before `older_than_ns`. */
void process_flush(struct process *process, uint64_t older_than_ns);
/* Writes the sums of intervals that ended before that time. */
void process_write_sums(struct process *process, uint64_t before_ns);
/* Completes its files. Later events begin new ones. */
void process_finalize(struct process *process);
/* Sends its regions, or everything, to a log that INIT named. Takes over the reference. */
void process_redirect(struct process *process, struct output *output, const char *log, bool exact,
                      bool regions_only);
