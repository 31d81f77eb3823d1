/* Cgroups, v1 and v2, as folders. */
#pragma once

#include "caller.h"
#include "daemon/layers/uprobes.h"

/* Opens a cgroup that the caller names, as a folder or as in /proc/PID/cgroup, if it is theirs. */
int cgroup_open(const struct caller *caller, const char *path, struct failure *failure);

/* The user whose job it holds. Until one has come, a number above all uids stands for them. */
uint64_t cgroup_tenant(int cgroup);

/*
 * A process that is moved in while it runs has long since loaded libdftracer, and will not greet
 * us. This makes its regions live. Call it now and then, with a time that starts at 0.
 */
void cgroup_probe_newcomers(struct probe_set *probes, uint64_t *last_look_ns);
