/* Where a thread may run. */
#pragma once

#include "basics.h"

#include <sched.h>

#define CPUS_MAX 8192

struct cpus {
    cpu_set_t sets[CPUS_MAX / CPU_SETSIZE];
};

/* False if there is no such thread. */
bool cpus_read(pid_t tid, struct cpus *cpus);
bool cpus_have(const struct cpus *cpus, int cpu);
/* As taskset -c lists them, such as "0-3,8"; or NULL. */
char *cpus_of_thread(pid_t tid);
