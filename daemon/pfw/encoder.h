/* Events, as lines of a trace. */
#pragma once

#include "event.h"
#include "trace.h"

/* An event as one recording has it. */
struct event_view {
    uint32_t tid;
    uint32_t flags;
    uint64_t start_ns;
    struct named_file *file, *peer;
    const char *program; /* that it runs */
    uint32_t view;
};

/* Returns false if the trace's end has no room for what it brings. */
bool encode_event(struct trace *trace, const struct event *event, const struct event_view *view);
/* An event of cat dftracer with a count. */
void encode_notice(struct trace *trace, const char *name, uint32_t tid, uint64_t start_ns,
                   uint64_t end_ns, uint64_t count);
/* A comma, its key and its value, where the caller has reserved the room. */
char *encode_arg(char *out, const struct arg *arg);
