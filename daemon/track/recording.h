/* What the shards need to know of a recording. control/session.c runs its life. */
#pragma once

#include "daemon/pfw/trace.h"
#include "filter.h"
#include "open_files.h"
#include "summing.h"

struct recording {
    uint32_t serial;
    uint64_t start_ns;
    uint64_t skipped_before;  /* hooks_skipped(), as it began */
    uint64_t left_out_marked; /* the most processes that a trace says were left out */
    bool core_affinity;
    uint8_t extra_layers; /* LAYER_FAULTS and LAYER_STDIO */
    bool stopping;
    struct trace_style style;
    struct filter filter;
    struct summing summing;
    struct open_files files;
    struct ledger ledger;
    struct outbox outbox;
    pthread_mutex_t mutex; /* guards `output`, and additions to the filter */
    struct output *output;
};

struct recording *recording_new(uint32_t serial, const struct dft_message *settings);
void recording_free(struct recording *recording);
/* Takes off the hooks that are its alone. */
void recording_release_layers(struct recording *recording);

/* A published recording is found by serial. Shards sleep while there is none. */
void recording_publish(struct recording *recording);
void recording_unpublish(struct recording *recording);
struct recording *recording_find(uint32_t serial);
bool recordings_exist(void);

struct output *recording_hold_output(struct recording *recording);
/* Takes over the reference. Files that have begun stay where they are. */
void recording_set_output(struct recording *recording, struct output *output);
