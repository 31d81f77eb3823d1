/* Whoever is shown a process: what they may look into, and the ids that they know it by. */
#pragma once

#include "caller.h"

struct viewer {
    struct credentials user; /* its groups are borrowed */
    int depth;               /* of their pid namespace below ours */
    ino_t pid_namespace;
};

struct viewer viewer_of(const struct caller *caller);

bool viewer_may_trace(const struct viewer *viewer, int proc);
/* The id of a process or thread that has this status, or 0 if their pid namespace lacks it. */
pid_t viewer_id_of(const struct viewer *viewer, int proc, const struct proc_status *status);
/* The same for one of our own pids. */
pid_t viewer_translate(const struct viewer *viewer, pid_t pid);
