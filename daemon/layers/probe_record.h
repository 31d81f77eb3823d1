/* Reading what a program gives the probe. It is the program's own memory, and may be anything. */
#pragma once

#include "daemon/pfw/event.h"

#include <dftracer/probe.h>

#define FEW_ARGS 16

struct probe_event {
    struct dftracer_probe_record head;
    struct event event;
    struct arg *args; /* the first is left free for the level */
    struct arg few[FEW_ARGS];
};

/* Fills in the texts, times and tags, which point into the record. False if it is malformed. */
bool probe_event_read(struct probe_event *probe, const struct region_record *record, size_t size);
void probe_event_free(struct probe_event *probe);
