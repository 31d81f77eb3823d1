/* The two hooks that every syscall on the node passes through. */
#pragma once

#include "aio.bpf.h"
#include "bpf/core/identity.bpf.h"
#include "bpf/core/interruptions.bpf.h"
#include "bpf/core/late_calls.bpf.h"
#include "mapped.bpf.h"
#include "regions.bpf.h"

static __always_inline bool is_recorded_call(int nr)
{
    return (__u32)nr < MAX_SYSCALLS && spec_of(nr)->kind != CALL_IGNORED;
}

static __always_inline void enter_call(struct subject *subject, struct pt_regs *regs, int nr)
{
    struct thread_entry *thread = subject->thread;
    struct call *call = &thread->call;

    begin_hook(subject, SCRATCH_ENTER, audience_of(subject->process, LAYER_POSIX));
    bool wanted = begin_call(subject, regs, nr);
    bool restarted = resumes_interrupted(thread, regs) && !thread->in_handler &&
                     thread->interrupted.nr == nr && thread->interrupted.args[1] == call->args[1] &&
                     thread->interrupted.args[2] == call->args[2];

    thread->in_handler = true;
    if (restarted)
        thread->interrupted.state = STATE_IDLE;
    if (!wanted)
        return;
    call->start_ns = restarted ? thread->interrupted.start_ns : bpf_ktime_get_ns();
    call->state = STATE_IN_FLIGHT;
}

static __always_inline void enter_aio_call(struct subject *subject, struct pt_regs *regs, int nr)
{
    struct call *call = &subject->thread->call;

    begin_hook(subject, SCRATCH_ENTER, audience_of(subject->process, LAYER_AIO));
    call->state = STATE_IDLE;
    read_arguments(regs, call->args);
    if (spec_of(nr)->kind == CALL_IO_SUBMIT && subject->thread->audience)
        begin_io_submit(subject, call->args[2], call->args[3]);
}

static __always_inline void enter_region(struct subject *subject, __u64 record)
{
    subject->thread->call.state = STATE_SKIPPED;
    subject->thread->call.nr = NR_FUTEX;
    take_region(subject->slot, record);
}

/* Whether the call is one to look at. If so, the subject is complete and between calls. */
static __always_inline bool takes_up(struct subject *subject, __u32 tid, int nr, bool is_region)
{
    if (!(is_region ? takes_probes(subject->process) : audience_of(subject->process, LAYER_POSIX)))
        return false;
    if (is_32_bit_call(nr)) {
        __sync_fetch_and_add(&subject->process->unsupported, 1);
        return false;
    }
    if ((!is_region && !is_recorded_call(nr)) || !take_subject(subject, tid))
        return false;
    if (subject->thread->call.state == STATE_IN_FLIGHT) /* the kernel skipped its exit hook */
        lose_call(subject);
    subject->thread->may_be_in_call = false;
    return true;
}

static __always_inline void handle_sys_enter(struct process_entry *process, __u32 tid,
                                             struct pt_regs *regs, int nr)
{
    struct subject subject = {.process = process};

    announce_if_new(process, SCRATCH_ENTER);
    if (makes_region_ring(regs, nr))
        announce_region_ring(process->serial);
    __u64 region = offered_region(regs, nr);

    if (!takes_up(&subject, tid, nr, region))
        return;
    if (region)
        enter_region(&subject, region);
    else if (spec_of(nr)->traits & TRAIT_CARRIES_AIO)
        enter_aio_call(&subject, regs, nr);
    else
        enter_call(&subject, regs, nr);
}

/* After a skipped exit and a skipped entry, the call that ends is not the one that we saw begin. */
static __always_inline bool saw_entry(struct subject *subject, struct pt_regs *regs)
{
    struct call *call = &subject->thread->call;
    __u64 args[7];

    if (call->state == STATE_IDLE)
        return false;
    read_arguments(regs, args);
    if (call->nr == SYSCALL_NR(regs) &&
        (call->state == STATE_SKIPPED || !((args[1] ^ call->args[1]) | (args[2] ^ call->args[2]) |
                                           (args[3] ^ call->args[3]) | (args[4] ^ call->args[4]))))
        return true;
    if (call->state == STATE_IN_FLIGHT)
        lose_call(subject);
    call->state = STATE_IDLE;
    return false;
}

/* Returns whether to record it. A recording that is stopping lets its calls finish. */
static __always_inline bool exit_seen_call(struct subject *subject)
{
    struct process_entry *process = subject->process;
    struct call *call = &subject->thread->call;
    bool was_wanted = call->state == STATE_IN_FLIGHT;

    call->state = STATE_IDLE;
    if (spec_of(call->nr)->traits & TRAIT_CLOSES)
        descriptors_changed(process);
    begin_hook(
        subject, SCRATCH_EXIT,
        unpaused(process, (call->audience & process->admitted) | process->audiences[LAYER_POSIX]));
    return was_wanted && subject->thread->audience;
}

static __always_inline void exit_aio_call(struct process_entry *process, struct pt_regs *regs,
                                          __s64 ret)
{
    __u64 args[7];

    read_arguments(regs, args);
    if (spec_of(SYSCALL_NR(regs))->kind == CALL_IO_SUBMIT)
        finish_io_submit(process->serial, args[2], args[3], ret);
    else
        complete_all_iocbs(process->serial, args[4], ret, AIO_REAP);
}

/* Returns whether to record a call whose entry was not seen, and may correct its result. */
static __always_inline bool exit_unseen_call(struct subject *subject, bool has_thread,
                                             struct pt_regs *regs, __s64 *ret)
{
    struct process_entry *process = subject->process;
    __u32 audience = audience_of(process, LAYER_POSIX);
    int nr = SYSCALL_NR(regs);
    __u64 region = offered_region(regs, nr);
    __u32 traits = is_recorded_call(nr) ? spec_of(nr)->traits : TRAIT_OF_PROCESS;

    if (!(region ? takes_probes(process) : audience))
        return false;
    if (has_thread && !region && *ret == -EINTR && resumes_interrupted(subject->thread, regs)) {
        /* A handler's sigreturn, handing the program its EINTR. */
        begin_hook(subject, SCRATCH_EXIT, audience);
        finish_interrupted(subject, 0);
        return false;
    }
    if (has_thread) /* sigreturn has no number by now */
        subject->thread->in_handler = nr >= 0 || regs->sp != subject->thread->interrupted_sp;
    /* A new child and a new program return from a call that is not theirs. */
    if ((!region && (traits & TRAIT_OF_PROCESS)) || is_32_bit_call(nr))
        return false;
    if (traits & TRAIT_CARRIES_AIO) {
        exit_aio_call(process, regs, *ret);
        return false;
    }
    if ((!has_thread && !begin_subject(subject)) || !subject->thread)
        return false;
    announce_if_new(process, SCRATCH_EXIT);
    if (region) {
        take_region(subject->slot, region);
        return false;
    }
    begin_hook(subject, SCRATCH_EXIT, audience);
    return begin_late_call(subject, regs, ret);
}

static __always_inline void handle_sys_exit(struct process_entry *process, __u32 tid,
                                            struct pt_regs *regs, __s64 ret)
{
    struct subject subject = {.process = process};
    bool has_thread = find_subject(&subject, tid);

    if (has_thread)
        settle_page_in(&subject);
    bool is_recorded = has_thread && saw_entry(&subject, regs)
                           ? exit_seen_call(&subject)
                           : exit_unseen_call(&subject, has_thread, regs, &ret);

    if (!is_recorded || !subject.thread)
        return;
    __u64 end_ns = bpf_ktime_get_ns();

    if (ret <= -ERESTARTSYS && ret >= -ERESTART_RESTARTBLOCK)
        interrupt_call(&subject, regs, end_ns);
    else
        finish_call(&subject, ret, end_ns);
}
