/*
 * Each user's work for their unwinder, done in order by a thread of its own. The shards only add to
 * it and look at what is done, so nothing here makes them wait.
 */
#pragma once

#include "unwinder.h"

enum chore_kind {
    CHORE_IMAGE,    /* it has begun */
    CHORE_MAPPING,  /* the bytes are a mapping record */
    CHORE_SURVEY,   /* look for an interpreter */
    CHORE_LEARN,    /* the bytes are an interpreter record's */
    CHORE_SNAPSHOT, /* the bytes are one request of a PARCEL_SNAPSHOT */
    CHORE_END,      /* its process has gone, or runs another program */
};

struct chore {
    struct chore *prev, *next;
    enum chore_kind kind;
    unsigned references;
    struct image_header image;
    uint64_t taken_ns; /* by the queue's thread */
    size_t size;
    void *bytes; /* gone once it is done */
    bool is_done;
    /* These may be read once it is. */
    struct unwound unwound;
    char *note;
};

/* The caller holds the first reference, and fills in the bytes. */
struct chore *chore_new(enum chore_kind kind, const struct image_header *image, size_t size);
struct chore *chore_hold(struct chore *chore);
void chore_drop(struct chore **chore);

struct queue;

/* NULL if no thread can be started. */
struct queue *queue_hold(const struct image_user *user);
void queue_drop(struct queue **queue);
/* Takes over a reference. If the queue is full or NULL, the chore is done at once, in vain. */
void queue_add(struct queue *queue, struct chore *chore);
