/*
 * The daemon's side of one user's unwinder process, which is started when it is needed and again if
 * it dies. One thread uses each, and may have to wait. Nothing that the process says is trusted.
 */
#pragma once

#include "image.h"

#define SHUNNED_MAX 16

struct unwinder {
    struct image_user user;
    uint64_t patience_ns; /* for a file system or a process's memory */
    uint64_t deadline_ns; /* if not 0, no call lasts beyond it */
    pid_t pid;
    int socket;
    gid_t *groups; /* that it has */
    size_t group_count;
    uint32_t births, shunning;
    uint64_t resting_until_ns;
    /* Files that have hung or crashed it. With no inode, a whole file system. */
    struct shunned {
        uint32_t device;
        uint64_t inode, until_ns;
    } shunned[SHUNNED_MAX];
};

struct unwound {
    char *text; /* the caller's; NULL if there is no frame */
    struct stack_answer answer;
};

/* For the heap of each one that is started from now on. */
void unwinders_limit_memory(uint64_t bytes);

struct unwinder unwinder_for(const struct image_user *user, uint64_t patience_ns);
/* It starts afresh if it is used again. */
void unwinder_end(struct unwinder *unwinder);

/* Tells it of the image's mappings, and tells the kernel of any interpreter that it finds there. */
void unwinder_survey(struct unwinder *unwinder, struct image *image);
void unwinder_learn(struct unwinder *unwinder, struct image *image, const void *bytes, size_t size);
void unwinder_forget(struct unwinder *unwinder, const struct image *image);
/*
 * `kind` is PARCEL_SNAPSHOT or PARCEL_THREAD. Each request is followed by its bytes and its
 * padding, and there are at most BATCH_MAX.
 */
void unwinder_unwind(struct unwinder *unwinder, struct image *image, enum parcel_kind kind,
                     struct stack_request *const *requests, size_t count, struct unwound *unwound);

static inline bool is_same_user(const struct image_user *a, const struct image_user *b)
{
    return a->uid == b->uid && a->gid == b->gid && a->is_plain == b->is_plain;
}
