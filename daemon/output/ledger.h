/* A recording's running totals, for its summary and for status. Any thread may use them. */
#pragma once

#include "lib/base/hash_table.h"
#include "lib/protocol/message.h"

#include <jansson.h>

struct activity {
    uint64_t events;
    uint64_t bytes_read;
    uint64_t bytes_written;
    uint64_t io_calls;
    uint64_t io_ns;
    uint64_t storage_bytes;
    uint64_t bytes_of_known_source; /* read where storage_bytes is known */
    uint64_t async_ns;
    uint64_t faults, fault_ns;
    uint64_t stdio_calls, stdio_ns;
};

struct ledger {
    pthread_mutex_t mutex;
    struct activity total;
    struct file_activity *files;
    json_t *traces;   /* the first few paths */
    json_t *problems; /* the first few messages, and the last */
    /* These change atomically, without the mutex. */
    uint64_t trace_count;
    uint64_t trace_bytes;
    uint64_t processes;
    uint64_t lost;      /* before they reached a trace */
    uint64_t unwritten; /* in a trace that could not be written */
    uint64_t unsupported;
    uint64_t mappings;
    uint64_t unfinished;
    uint64_t left_at_privileged_exec;
    uint64_t traces_left_out;
    bool output_fell_behind, output_was_full;
};

static inline void activity_add(struct activity *sum, const struct activity *more)
{
    sum->events += more->events;
    sum->bytes_read += more->bytes_read;
    sum->bytes_written += more->bytes_written;
    sum->io_calls += more->io_calls;
    sum->io_ns += more->io_ns;
    sum->storage_bytes += more->storage_bytes;
    sum->bytes_of_known_source += more->bytes_of_known_source;
    sum->async_ns += more->async_ns;
    sum->faults += more->faults;
    sum->fault_ns += more->fault_ns;
    sum->stdio_calls += more->stdio_calls;
    sum->stdio_ns += more->stdio_ns;
}

void activity_to_json(const struct activity *activity, json_t *object);
/* Any bytes, as traces spell them. */
json_t *json_name(const char *text);

void ledger_init(struct ledger *ledger);
void ledger_destroy(struct ledger *ledger);
void ledger_add_activity(struct ledger *ledger, const struct activity *activity);
void ledger_add_file(struct ledger *ledger, uint64_t hash, const char *path,
                     const struct activity *activity);
void ledger_add_trace(struct ledger *ledger, const char *path);
void ledger_add_problem(struct ledger *ledger, const char *message);
void ledger_withdraw_problem(struct ledger *ledger, const char *message);

/* Adds a `warning` for the first problem, or else for lost events, if there are any. */
void ledger_warn(struct ledger *ledger, struct dft_message *reply);

/* Adds the totals and the busiest files. With `live`, files in use just now come first. */
void ledger_to_json(struct ledger *ledger, json_t *object, bool live);
