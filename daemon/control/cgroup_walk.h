/* The processes of an open cgroup. Nothing that is mounted inside it is opened or believed. */
#pragma once

#include <stdbool.h>

/* Visits those in it and below it, until `visit` returns other than 0. -EXDEV at a mount. */
int cgroup_each_process(int cgroup, int (*visit)(int proc, void *argument), void *argument);

/* Whether it has been removed, or has had processes and now shows none. */
bool cgroup_is_spent(int cgroup, bool has_had_processes);
