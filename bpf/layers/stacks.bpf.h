/* Snapshots of a thread's stack. Each of these runs in the thread itself. */
#pragma once

#include "schedules.bpf.h"

/* For a wait inside a syscall, whose record follows. Returns the snapshot's name, or 0. */
static __always_inline __u64 stack_for_wait(struct scheduled *thread __attribute__((unused)),
                                            __u32 owner __attribute__((unused)))
{
    return 0;
}

/* It leaves the CPU outside a syscall's sleep, perhaps for long. Returns the same. */
static __always_inline __u64 stack_on_leaving(struct scheduled *thread __attribute__((unused)),
                                              __u64 now __attribute__((unused)))
{
    return 0;
}

static __always_inline void stack_on_call_exit(struct scheduled *thread __attribute__((unused)),
                                               __s64 ret __attribute__((unused)))
{
}
