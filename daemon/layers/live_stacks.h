/* The stacks of a process's threads as they are now. It needs no recording, and it blocks. */
#pragma once

#include "bpf/stacks.h"
#include "lib/base/basics.h"

struct live_thread {
    /*
     * The registers of a thread that is on a CPU are stale, and would give wrong frames. Without
     * them it gets its Python frames alone. Look again afterwards, and discard the stack of a
     * thread that has run meanwhile.
     */
    bool has_registers;
    struct user_registers registers;
    uint64_t thread_pointer;
    uint64_t futex; /* its first argument, if it is in that call */
    /* Its stack as it was with those registers, or NULL. With this, it may have run since. */
    const char *copy;
    uint64_t copy_start;
    size_t copy_size;
    /* What is found. */
    char *stack; /* the caller's to free, and any bytes; NULL if there is none to be had */
    bool is_cut;
    bool waits_for_gil;
    /* The GIL's holder by whichever is known, or 0. The tid is as the process itself sees it. */
    uint32_t holder_tid;
    uint64_t holder_thread_pointer;
};

/* One serves all the processes of a job, so that each library is read once. */
struct live_stacks;

/* No read lasts much beyond that time, by now_ns. */
struct live_stacks *live_stacks_open(uint64_t deadline_ns);
void live_stacks_close(struct live_stacks *live);

/*
 * `proc` is an open /proc/PID, which the caller has found that its client may look into. Returns a
 * note on an interpreter that cannot be read, for the caller to free; or NULL.
 */
char *live_stacks_read(struct live_stacks *live, int proc, struct live_thread *threads,
                       size_t count);
