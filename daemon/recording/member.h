/* A process within one recording, and its trace files. Only its shard's thread touches it. */
#pragma once

#include "daemon/capture/identity.h"
#include "daemon/capture/process.h"
#include "recording.h"
#include "striping.h"

struct member {
    struct process *process;
    struct recording *recording;
    int place;
    const struct place *entry;
    struct view view;

    struct app_name app;
    bool app_settled; /* a later exec no longer renames its trace */
    char *command, *cwd, *affinity;
    char job[JOB_FACTS][JOB_VALUE_MAX];

    struct trace *trace;
    struct trace *region_trace;        /* where INIT named a log for regions alone */
    struct contribution *contribution; /* to a summary, in place of those */
    size_t contribution_size;
    char *log; /* what INIT named */

    uint64_t lost_elsewhere; /* by the process, before it joined, while paused or with no layer */
    uint64_t lost_taken;     /* of the rest */
    uint32_t unsupported_marked;
    uint64_t lost;
    struct {
        uint64_t count, start_ns, end_ns;
    } gap; /* events that were dropped, not yet marked */
    struct activity activity;
    uint64_t counted_size;
    uint64_t allowance_spent_ns; /* see summing.h */

    struct striping striping;

    struct known_file {
        uint64_t id;
        struct named_file *file; /* NULL if filtered out */
        uint32_t version, filter_generation;
        uint32_t flags;
    } file_cache[FILE_CACHE_SIZE];
};

/* Gives the process's place its member. */
void member_new(struct process *process, int place, struct recording *recording);
/* Completes its files, and frees it. */
void member_end(struct member *member);

void member_identify(struct member *member, const struct identity *identity);
/* From MPI, for a process whose launcher gave it none. */
void member_learn_rank(struct member *member, const char *rank);
const char *member_app(struct member *member);

struct trace_subject member_subject(struct member *member);
/* Brings up to now what the trace's end says of skipped hooks and processes left out. */
void member_note_omissions(struct member *member, struct trace *trace);

struct trace *member_trace(struct member *member);
void member_drop_events(struct member *member, uint64_t count, uint64_t start_ns, uint64_t end_ns);
/* What the kernel has dropped while this recording listened, and is not yet noted. */
uint64_t member_untaken_loss(struct member *member);
/* Marks its part of the loss, at once if it is the gap of a thread. */
void member_note_loss(struct member *member, const struct loss *loss, const uint32_t *tids);
/* Writes the events that were dropped as one gap, unless its output is backed up. */
void member_mark_gap(struct member *member);

/* Whether any of the process's traces will soon have the layout of a file used by that time. */
bool members_await_layouts(const struct process *process, uint64_t until_ns);
/* Sends on what is full, or began before `older_than_ns`. */
void member_flush(struct member *member, uint64_t older_than_ns);
/* Writes the sums of intervals that ended before that time. */
void member_write_sums(struct member *member, uint64_t before_ns);
/* Counts its memory against its recording, and returns the part that a flush would free. */
size_t member_weigh(struct member *member);
/* Completes its files. Later events begin new ones. */
void member_finalize(struct member *member);
/* Sends its regions, or everything, to a log that INIT named. Takes over the reference. */
void member_redirect(struct member *member, struct output *output, const char *log, bool exact,
                     bool regions_only);
