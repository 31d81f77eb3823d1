/* A recording's running totals, for its summary and for status. Any thread may use them. */
#pragma once

#include "activity.h"
#include "lib/base/hash_table.h"
#include "lib/base/number_map.h"
#include "lib/protocol/message.h"

#include <jansson.h>

struct ledger {
    pthread_mutex_t mutex;
    struct activity total;
    struct number_map files;
    uint64_t files_seen;
    size_t files_size;
    json_t *traces;   /* the first few paths */
    json_t *listing;  /* the first few since ledger_begin_listing, or NULL */
    json_t *problems; /* the first few messages, and the last */
    /* These change atomically, without the mutex. */
    uint64_t trace_count;
    uint64_t trace_bytes;
    uint64_t processes;
    uint64_t lost;      /* before they reached a trace */
    uint64_t unwritten; /* in a trace that could not be written */
    uint64_t failed_writes;
    uint64_t unsupported;
    uint64_t unwrapped; /* notices of a library that is left alone */
    uint64_t mappings;
    uint64_t unfinished;
    uint64_t wanted_stacks, missing_stacks;
    uint64_t traces_left_out;
    bool output_fell_behind, output_was_full;
};

/* Any bytes, as traces spell them. */
json_t *json_name(const char *text);

void ledger_init(struct ledger *ledger);
void ledger_destroy(struct ledger *ledger);
void ledger_add_activity(struct ledger *ledger, const struct activity *activity);
/* `soon` is the hash of a file that is to follow. */
void ledger_add_file(struct ledger *ledger, uint64_t hash, const char *path,
                     const struct activity *activity, uint64_t soon);
void ledger_add_trace(struct ledger *ledger, const char *path);
/* The second returns the paths of the traces that were added between the two. */
void ledger_begin_listing(struct ledger *ledger);
json_t *ledger_end_listing(struct ledger *ledger);
/* NULL if there is none. */
json_t *ledger_last_problem(struct ledger *ledger);
void ledger_add_problem(struct ledger *ledger, const char *message);
void ledger_withdraw_problem(struct ledger *ledger, const char *message);

/* Adds a `warning` for the first problem, or else for lost events, if there are any. */
void ledger_warn(struct ledger *ledger, struct dft_message *reply);

/* Adds the totals and the busiest files. With `live`, files in use just now come first. */
void ledger_to_json(struct ledger *ledger, json_t *object, bool live);
