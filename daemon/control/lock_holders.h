/* Who holds the file lock that a thread waits for, as far as /proc would tell the viewer. */
#pragma once

#include "glance.h"

/* Zeroed at first, it reads the node's locks once, when they are first needed. */
struct lock_holders {
    bool is_read;
    struct lock *locks;
};

void lock_holders_free(struct lock_holders *holders);

bool waits_for_file_lock(const struct seen_thread *thread);

/* Adds `holder_pid` to the thread's description, if it waits for a lock whose holder is known. */
void lock_holders_name(struct lock_holders *holders, const struct viewer *viewer,
                       const struct glance *glance, const struct seen_thread *thread,
                       uint64_t deadline_ns, json_t *description);
