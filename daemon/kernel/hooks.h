/* The tracepoint hooks, which every process on the node pays for: on only while needed. */
#pragma once

#include "lib/base/failure.h"

int hooks_acquire(struct failure *failure);
/* For one who holds them: adds the hook that sees a process enter a cgroup. */
int hooks_follow_cgroups(struct failure *failure);
void hooks_release(void);
/* Detaches hooks that have had no user for `idle_ns`. */
void hooks_detach_if_idle(uint64_t idle_ns);
bool hooks_attached(void);

/* How often the kernel has left out a hook, for any process. See preemption.h. */
uint64_t hooks_skipped(void);

struct bpf_program;
/* Attaches one program to the tracepoint of its section. */
struct bpf_link *hook_attach(struct bpf_program *program);
