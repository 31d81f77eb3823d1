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

/* The map in which the kernel programs find the rings. Returns its descriptor. */
int ring_table_create(unsigned places);

/* Entering a ring in the table waits for RCU, so each is made by a thread of its own. */
struct ring_maker {
    pthread_t thread;
    bool started;
    struct ring *ring;
    int table_fd, result;
    uint32_t place;
};

void ring_begin_making(struct ring_maker *maker, struct ring *ring, size_t size, int table_fd,
                       uint32_t place);
int ring_finish_making(struct ring_maker *maker);

size_t ring_backlog(const struct ring *ring);

/*
 * Passes on every record begun before the call, and no later one. libbpf's consumer cannot promise
 * either, and writes the shared position after each record.
 */
void ring_drain(struct ring *ring, void (*handle)(void *context, const void *record, size_t size),
                void *context);
