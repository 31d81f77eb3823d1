/*
 * Calls that are first seen as they end. One may have begun before the recording, or seccomp has
 * answered in its place, or the kernel has skipped the entry hook.
 */
#pragma once

#include "call_entry.bpf.h"

enum filtering { FILTERING_NONE, FILTERING_ON, FILTERING_TRAPPED };

/* What seccomp may have done with a call. It runs before the entry hook, and may cut that out. */
VERIFIED_ONCE int filtering_of_call(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();

    if (!bpf_core_field_exists(task->seccomp.mode) || !BPF_CORE_READ(task, seccomp.mode))
        return FILTERING_NONE;
    return BPF_CORE_READ(task, pending.signal.sig[0]) >> (SIGSYS - 1) & 1 ? FILTERING_TRAPPED
                                                                          : FILTERING_ON;
}

/* Dates and flags the call, and returns its result. */
static __always_inline __s64 judge_late_call(struct subject *subject, __s64 ret)
{
    struct call *call = &subject->thread->call;
    bool may_be_earlier = subject->thread->may_be_in_call;
    int filtering = filtering_of_call();

    call->start_ns = bpf_ktime_get_ns();
    if (filtering == FILTERING_TRAPPED) {
        call->flags |= EVENT_REFUSED;
        return -ENOSYS; /* the register holds what it did on entry */
    }
    call->flags |= filtering && !may_be_earlier && ret < 0 ? EVENT_REFUSED : EVENT_CLIPPED;
    if (filtering && !may_be_earlier && !ret) /* a filter can feign success */
        call->flags |= EVENT_RESULT_UNCERTAIN;
    if (may_be_earlier)
        call->start_ns = subject->process->start_ns;
    return ret;
}

/* Returns whether to record it. */
static __always_inline bool begin_late_call(struct subject *subject, struct pt_regs *regs,
                                            __s64 *ret)
{
    struct call *call = &subject->thread->call;
    bool wanted = begin_call(subject, regs, SYSCALL_NR(regs));
    const volatile struct call_spec *spec = spec_of(call->nr);

    call->state = STATE_IDLE;
    call->storage_bytes = -1;
    *ret = judge_late_call(subject, *ret);
    if (spec->traits & TRAIT_CLOSES)
        descriptors_changed(subject->process);
    /* Neither the folder that it left nor the file that it closed can be told any more. */
    bool is_nameless = !*ret && (spec->kind == CALL_CHDIR ||
                                 (spec->kind == CALL_CLOSE && !subject->thread->may_be_in_call));

    subject->thread->may_be_in_call = false;
    if (is_nameless)
        lose_call(subject);
    return wanted && !is_nameless;
}
