/* Calls that a signal interrupts, which the kernel may yet restart. */
#pragma once

#include "call_exit.bpf.h"

static __always_inline bool resumes_interrupted(struct thread_entry *thread, struct pt_regs *regs)
{
    return thread->interrupted.state == STATE_IN_FLIGHT &&
           thread->interrupted_ip == USER_IP(regs) && thread->interrupted_sp == regs->sp;
}

/*
 * Sets the call aside: whether it restarts or fails with EINTR is decided after this hook. Returns
 * whether its place is now taken by an earlier one, whose handler jumped away and never returned.
 */
VERIFIED_ONCE int set_aside(__u32 slot, __u64 ip, __u64 sp)
{
    struct thread_entry *thread = thread_at(slot);

    if (!thread)
        return false;
    __u64 *call = (__u64 *)&thread->call, *interrupted = (__u64 *)&thread->interrupted;
    bool had_one = thread->interrupted.state == STATE_IN_FLIGHT;

#pragma unroll
    for (__u32 i = 0; i < sizeof(struct call) / sizeof(__u64); i++) {
        __u64 word = call[i];

        call[i] = interrupted[i];
        interrupted[i] = word;
        opaque(call); /* one word at a time, or the stack overflows */
    }
    thread->call.state = STATE_IDLE;
    thread->interrupted.state = STATE_IN_FLIGHT;
    thread->interrupted_ip = ip;
    thread->interrupted_sp = sp;
    return had_one;
}

/* Records the thread's call, which a signal interrupted and which is now known not to restart. */
static __always_inline void finish_set_aside(struct subject *subject, __u32 flags)
{
    struct thread_entry *thread = subject->thread;

    thread->call.state = STATE_IDLE;
    thread->call.flags |= flags;
    thread->call.shared_table = false; /* a dying thread's table may be gone */
    thread->call.storage_bytes = -1;
    /* If the program has gone on without it, its path may be overwritten. */
    if (flags && thread->in_handler && spec_of(thread->call.nr)->target[0].path)
        count_loss(subject, 1, thread->call.start_ns);
    else
        submit_call(subject->slot,
                    describe_other_call(subject->slot, -EINTR, thread->interrupted_ns), -EINTR);
}

static __always_inline void finish_interrupted(struct subject *subject, __u32 flags)
{
    struct thread_entry *thread = subject->thread;

    if (thread->interrupted.state != STATE_IN_FLIGHT)
        return;
    thread->interrupted.state = STATE_IDLE;
    thread->call = thread->interrupted;
    finish_set_aside(subject, flags);
}

static __always_inline void interrupt_call(struct subject *subject, struct pt_regs *regs,
                                           __u64 end_ns)
{
    if (set_aside(subject->slot, USER_IP(regs), regs->sp))
        finish_set_aside(subject, EVENT_UNFINISHED);
    subject->thread->interrupted_ns = end_ns;
    subject->thread->in_handler = false;
}
