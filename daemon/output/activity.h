/* Totals of events, for a file, a process or a recording. */
#pragma once

#include "bpf/sizes.h"
#include "lib/base/basics.h"

#include <jansson.h>

struct activity {
    uint64_t events;
    uint64_t bytes_read;
    uint64_t bytes_written;
    uint64_t storage_bytes;
    uint64_t bytes_of_known_source;         /* read where storage_bytes is known */
    uint64_t uncounted_reads, waited_reads; /* where it is not, and those of them that waited */
    uint64_t mapped_bytes;
    struct {
        uint64_t calls, ns;
    } layers[LAYER_COUNT];
};

void activity_add(struct activity *sum, const struct activity *more);
void activity_to_json(const struct activity *activity, json_t *object);
void set_count(json_t *object, const char *key, uint64_t count);
