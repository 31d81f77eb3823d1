/* Cgroups, v1 and v2, as folders. */
#pragma once

#include "caller.h"

/* Opens a cgroup that the caller names, as a folder or as in /proc/PID/cgroup, if it is theirs. */
int cgroup_open(const struct caller *caller, const char *path, struct failure *failure);

/* The user whose job it holds. Until one has come, a number above all uids stands for them. */
uint64_t cgroup_tenant(int cgroup);
