/* A subscription to some processes' events. control/session.c runs its life. */
#pragma once

#include "daemon/pfw/trace.h"
#include "filter.h"
#include "mount_choice.h"
#include "summing.h"
#include "triggers.h"

struct recording {
    uint32_t serial;
    uint64_t start_ns;
    uint64_t stop_ns;         /* what begins later is not its own */
    uint64_t skipped_before;  /* hooks_skipped(), as it began */
    uint64_t left_out_marked; /* the most processes that a trace says were left out */
    uint64_t members_size;    /* the memory that they hold */
    uint64_t min_wait_ns;
    unsigned sample_rate;
    bool core_affinity;
    struct trace_style style;
    struct filter filter;
    struct summing summing;
    struct keeper *keeper; /* with the next, NULL unless it is a flight recorder */
    struct triggers *triggers;
    struct summary *summary; /* if it writes one, in place of traces */
    struct mount_choice mount_choice;
    char job_id[JOB_VALUE_MAX]; /* if its target is a job */
    bool has_job_uid;           /* which only the site's recording knows */
    uint32_t job_uid;
    struct ledger ledger;
    struct outbox outbox;
    struct layouts *layouts; /* NULL if it asks for none */
    pthread_mutex_t mutex;   /* guards `output`, and additions to the filter */
    struct output *output;
};

/* `uncovered` is the set of layers that it asked for in vain. */
struct recording *recording_new(uint32_t serial, const struct dft_message *settings,
                                uint16_t layers, uint16_t uncovered);
void recording_free(struct recording *recording);
/* All the memory that it holds. */
uint64_t recording_size(struct recording *recording);

/* A published recording is found by serial. */
void recording_publish(struct recording *recording);
void recording_unpublish(struct recording *recording);
struct recording *recording_find(uint32_t serial);
/* Whether any that is published is no summary. */
bool recordings_have_traces(void);

struct output *recording_hold_output(struct recording *recording);
/* Takes over the reference. Files that have begun stay where they are. */
void recording_set_output(struct recording *recording, struct output *output);
