/* A wait, as events. */
#pragma once

#include "live_stacks.h"
#include "thread_times.h"

/* A wait, and where it was. */
struct wait_facts {
    const struct wait *wait;
    const struct wait_site *site;
    const char *bytes; /* the site's path */
    const struct target *target;
    bool is_unfinished;             /* its last part */
    const struct live_thread *live; /* its stack as it is now, or NULL for its snapshot */
};

/* Each of its two parts is an event for a recording, or else goes into the thread's sums. */
void wait_deliver(struct process *process, uint8_t audience, struct thread_times *thread,
                  const uint32_t tid[VIEWS], const struct wait_facts *facts);
