/* Writing excerpts as ordinary traces, cut to a dump's stretch of time. */
#pragma once

#include "keeper.h"

struct dump {
    const struct trace_style *style;
    unsigned number;
    const char *reason, *cause;
    uint64_t recording_start_ns, keep_ns;
    uint64_t since_ns, until_ns;
    uint64_t surveyed_ns; /* what was in flight then may have ended before its preview */
    bool is_short;        /* of memory, so that it begins later than was asked for */
    /* Waits until the output can take more. False if it will not. */
    bool (*await_room)(void *argument);
    void *argument;

    uint64_t files, events, lost, unfinished;
    bool was_cut; /* the output took no more */
};

/* Frees the excerpt. One with nothing in that stretch leaves no file. */
void dump_write(struct dump *dump, struct excerpt *excerpt);
