/* What has happened that calls for a dump. Any thread may tell of it. */
#pragma once

#include "lib/options/dump_rules.h"

/* A later one takes the place of an earlier one that is still waiting. */
enum trigger_kind {
    TRIGGER_NONE,
    TRIGGER_SLOW,
    TRIGGER_SILENCE,
    TRIGGER_STALL,
    TRIGGER_TERMINATED,
    TRIGGER_SIGNAL,
    TRIGGER_OOM,
    TRIGGER_TIME_LIMIT,
};

struct trigger {
    enum trigger_kind kind;
    uint64_t time_ns; /* when it was noticed */
    char cause[512];
};

struct triggers {
    struct dump_rules rules;
    /* Atomic. */
    uint64_t progress_ns;       /* about when a call or a region last ended well */
    uint64_t covered_ns;        /* the last dump has what happened up to then */
    uint64_t kills_expected_ns; /* until then they are the time limit's, which has had its dump */
    pthread_mutex_t mutex;
    struct trigger due;
    struct trigger next; /* the last of the gravest that came while that one waited */
};

struct triggers *triggers_new(const struct dft_message *settings);

/* It is passed over if a dump has covered `time_ns`, when it happened. */
void triggers_fire(struct triggers *triggers, enum trigger_kind kind, uint64_t time_ns,
                   const char *format, ...) PRINTF_LIKE(4);
/* The one that is waiting, whose kind may be TRIGGER_NONE. */
struct trigger triggers_peek(struct triggers *triggers);
/* Forgets those that are from that time or before. */
void triggers_cover(struct triggers *triggers, uint64_t time_ns);
const char *trigger_reason(enum trigger_kind kind);
