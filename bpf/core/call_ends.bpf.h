/*
 * Lets a program that is loaded later see the end of each call of a recorded process. With a hook
 * of its own, it would slow every syscall on the node.
 */
#pragma once

#include "access.bpf.h"

#ifdef VARIANT_MODERN
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} call_end_heir SEC(".maps");

/* Returns only if there is no such program. */
#define hand_on_call_end(context) bpf_tail_call(context, &call_end_heir, 0)
#else
/* An older kernel, or one with no JIT, may refuse a tail call from a program that has functions. */
#define hand_on_call_end(context) ((void)0)
#endif
