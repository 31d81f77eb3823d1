/* The two hooks that every syscall on the node passes through. */
#pragma once

#include "aio.bpf.h"
#include "call_exit.bpf.h"
#include "identity.bpf.h"
#include "regions.bpf.h"

static __always_inline bool is_recorded_call(int nr)
{
    return (__u32)nr < MAX_SYSCALLS && spec_of(nr)->kind != CALL_IGNORED;
}

static __always_inline bool resumes_interrupted(struct thread_entry *thread, struct pt_regs *regs)
{
    return thread->interrupted.state == STATE_IN_FLIGHT &&
           thread->interrupted_ip == USER_IP(regs) && thread->interrupted_sp == regs->sp;
}

static __always_inline int handle_sys_enter(struct process_entry *process, __u32 tid,
                                            struct pt_regs *regs, int nr)
{
    struct subject subject = {.process = process};
    __u32 layers = layers_of(process);

    if (!layers)
        return 0;
    if (!subject.process->announced)
        announce_process(subject.process->serial, SCRATCH_ENTER);
    __u64 region = offered_region(regs, nr);

    if (!(layers & (region ? LAYER_REGIONS : LAYER_IO)))
        return 0;
    if (is_32_bit_call(nr)) {
        __sync_fetch_and_add(&subject.process->unsupported, 1);
        return 0;
    }
    if (!region && !is_recorded_call(nr))
        return 0;
    if (!find_subject(&subject, tid) && !begin_subject(&subject)) {
        __sync_fetch_and_add(&subject.process->lost, 1);
        lose_a_name(process);
        return 0;
    }
    struct thread_entry *thread = subject.thread;
    struct call *call = &thread->call;

    if (call->state == STATE_IN_FLIGHT) /* the kernel skipped its exit hook */
        lose_call(&subject);
    if (region) {
        call->state = STATE_SKIPPED;
        call->nr = NR_FUTEX;
        take_region(subject.slot, region);
        return 0;
    }
    thread->scratch = SCRATCH_ENTER;
    if (spec_of(nr)->kind >= CALL_IO_SUBMIT) {
        call->state = STATE_IDLE;
        read_arguments(regs, call->args);
        if (spec_of(nr)->kind == CALL_IO_SUBMIT)
            begin_io_submit(&subject, call->args[2], call->args[3]);
        return 0;
    }
    bool wanted = begin_call(&subject, regs, nr);
    bool restarted = resumes_interrupted(thread, regs) && !thread->in_handler &&
                     thread->interrupted.nr == nr && thread->interrupted.args[1] == call->args[1] &&
                     thread->interrupted.args[2] == call->args[2];

    thread->in_handler = true;
    if (restarted)
        thread->interrupted.state = STATE_IDLE;
    if (!wanted)
        return 0;
    call->start_ns = restarted ? thread->interrupted.start_ns : bpf_ktime_get_ns();
    call->state = STATE_IN_FLIGHT;
    return 0;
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

/*
 * Returns the result of a call whose entry was not seen. It began before the recording, or seccomp
 * answered in its place, or the kernel skipped the hook.
 */
static __always_inline __s64 judge_late_call(struct subject *subject, bool known, __s64 ret)
{
    struct call *call = &subject->thread->call;
    bool may_be_earlier = !known && subject->process->was_running;
    int filtering = filtering_of_call();

    call->start_ns = bpf_ktime_get_ns();
    if (filtering == FILTERING_TRAPPED) {
        call->flags |= EVENT_REFUSED;
        return -ENOSYS; /* the register holds what it did on entry */
    }
    if (filtering && !may_be_earlier && ret < 0)
        call->flags |= EVENT_REFUSED;
    else
        call->flags |= EVENT_CLIPPED;
    if (filtering && !may_be_earlier && !ret) /* a filter can feign success */
        call->flags |= EVENT_RESULT_UNCERTAIN;
    if (may_be_earlier)
        call->start_ns = subject->process->start_ns;
    return ret;
}

static __always_inline bool begin_late(struct subject *subject, bool known, struct pt_regs *regs,
                                       __s64 *ret)
{
    int nr = SYSCALL_NR(regs);

    if (!is_recorded_call(nr) || is_32_bit_call(nr) || (!known && !begin_subject(subject)))
        return false;
    if (!subject->thread || spec_of(nr)->kind >= CALL_FORK) /* a new child, or a new program */
        return false;
    struct call *call = &subject->thread->call;

    if (!subject->process->announced)
        announce_process(subject->process->serial, SCRATCH_EXIT);
    subject->thread->scratch = SCRATCH_EXIT;
    bool wanted = begin_call(subject, regs, nr);

    call->state = STATE_IDLE;
    call->storage_bytes = -1;
    *ret = judge_late_call(subject, known, *ret);
    /* Neither the file that it closed nor the folder that it left can be told any more. */
    if (!*ret && (spec_of(nr)->kind == CALL_CHDIR ||
                  (known && spec_of(nr)->kind == CALL_CLOSE && !call->target[0].file))) {
        lose_call(subject);
        return false;
    }
    return wanted;
}

/* Returns whether the call was one of Linux AIO's. */
static __always_inline bool finish_aio_call(struct process_entry *process, struct pt_regs *regs,
                                            __s64 ret)
{
    int nr = SYSCALL_NR(regs);
    __u64 args[7];

    if (!is_recorded_call(nr) || spec_of(nr)->kind < CALL_IO_SUBMIT || is_32_bit_call(nr))
        return false;
    read_arguments(regs, args);
    if (spec_of(nr)->kind == CALL_IO_SUBMIT)
        finish_io_submit(process->serial, args[2], args[3], ret);
    else
        complete_all_iocbs(process->serial, args[4], ret, AIO_REAP);
    return true;
}

/* After a skipped exit and a skipped entry, the call that ends is not the one that we saw begin. */
static __always_inline void drop_stale_call(struct subject *subject, struct pt_regs *regs)
{
    struct call *call = &subject->thread->call;
    __u64 args[7];

    read_arguments(regs, args);
    if (call->nr == SYSCALL_NR(regs) &&
        (call->state == STATE_SKIPPED || !((args[1] ^ call->args[1]) | (args[2] ^ call->args[2]) |
                                           (args[3] ^ call->args[3]) | (args[4] ^ call->args[4]))))
        return;
    if (call->state == STATE_IN_FLIGHT)
        lose_call(subject);
    call->state = STATE_IDLE;
}

static __always_inline int handle_sys_exit(struct process_entry *process, __u32 tid,
                                           struct pt_regs *regs, __s64 ret)
{
    struct subject subject = {.process = process};
    bool known = find_subject(&subject, tid);
    bool recording = layers_of(process) & LAYER_IO;

    if (known && subject.thread->call.state != STATE_IDLE)
        drop_stale_call(&subject, regs);
    if (known && subject.thread->call.state != STATE_IDLE) {
        __u32 kind = spec_of(subject.thread->call.nr)->kind;

        /* Whatever the layers are now: a recording that is stopping lets its calls finish. */
        recording = subject.thread->call.state == STATE_IN_FLIGHT && subject.process->admitted;
        subject.thread->call.state = STATE_IDLE;
        if (kind >= CALL_CLOSE && kind <= CALL_CLOSE_RANGE)
            descriptors_changed(subject.process);
        if (!recording)
            return 0;
    } else if (offered_region(regs, SYSCALL_NR(regs))) {
        /* Its entry was missed. */
        if ((layers_of(process) & LAYER_REGIONS) && !is_32_bit_call(NR_FUTEX) &&
            (known || begin_subject(&subject)))
            take_region(subject.slot, offered_region(regs, NR_FUTEX));
        return 0;
    } else if (!recording || finish_aio_call(subject.process, regs, ret)) {
        return 0;
    } else if (known && ret == -EINTR && resumes_interrupted(subject.thread, regs)) {
        /* A handler's sigreturn, handing the program its EINTR. */
        subject.thread->scratch = SCRATCH_EXIT;
        finish_interrupted(&subject, 0);
        return 0;
    } else if (!begin_late(&subject, known, regs, &ret)) {
        if (known) /* sigreturn has no number by now */
            subject.thread->in_handler =
                SYSCALL_NR(regs) >= 0 || regs->sp != subject.thread->interrupted_sp;
        return 0;
    }
    if (!subject.thread)
        return 0;
    __u64 end_ns = bpf_ktime_get_ns();
    const volatile struct call_spec *spec = spec_of(subject.thread->call.nr);

    subject.thread->scratch = SCRATCH_EXIT;
    if (ret <= -ERESTARTSYS && ret >= -ERESTART_RESTARTBLOCK) {
        if (set_aside(subject.slot, USER_IP(regs), regs->sp))
            finish_set_aside(&subject, EVENT_UNFINISHED);
        subject.thread->interrupted_ns = end_ns;
        subject.thread->in_handler = false;
    } else if ((spec->kind == CALL_READ || spec->kind == CALL_WRITE) && !spec->iovec) {
        finish_transfer(&subject, ret, end_ns);
    } else if (is_on_descriptor(&subject.thread->call, spec, ret)) {
        finish_on_descriptor(&subject, ret, end_ns);
    } else {
        finish_other_call(subject.slot, ret, end_ns);
    }
    return 0;
}
