/* The consuming end of a BPF ring buffer. */
#pragma once

#include "lib/base/basics.h"

struct ring {
    int fd;
    size_t size;
    unsigned long *consumer;
    const unsigned long *producer;
    const char *data;
};

int ring_create(struct ring *ring, size_t size);
void ring_destroy(struct ring *ring);

/* The map in which the kernel programs find the rings. Returns its descriptor, or -errno. */
int ring_table(void);
/* Makes `count` rings and enters them from that place on, or none. */
int rings_install(struct ring *rings, unsigned count, size_t size, uint32_t place);
void rings_remove(struct ring *rings, unsigned count, uint32_t place);

size_t ring_backlog(const struct ring *ring);

/*
 * Passes on every record begun before the call, and no later one. libbpf's consumer cannot promise
 * either, and writes the shared position after each record.
 */
void ring_drain(struct ring *ring, void (*handle)(void *context, const void *record, size_t size),
                void *context);
