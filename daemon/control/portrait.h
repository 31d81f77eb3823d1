/* Each thread of a process, with a stack that belongs to what it is seen doing. */
#pragma once

#include "daemon/layers/live_stacks.h"
#include "glance.h"

#define PORTRAIT_ROUNDS 4

struct likeness {
    const struct seen_thread *thread; /* at the glance that the stack belongs to */
    struct live_thread live;
    bool is_settled;
};

struct portrait {
    struct glance *glances[PORTRAIT_ROUNDS]; /* the first lists the threads */
    struct likeness *likenesses;
    size_t count;
    char *note; /* on an interpreter that cannot be read */
};

/* False where glance_take gives nothing, and the same checks are the caller's. */
bool portrait_take(struct portrait *portrait, const struct viewer *viewer, int proc,
                   struct live_stacks *live, uint64_t deadline_ns);
void portrait_free(struct portrait *portrait);

/* The tid that held the GIL, as the viewer knows it; or 0. */
pid_t portrait_gil_holder(const struct portrait *portrait, const struct likeness *likeness);
