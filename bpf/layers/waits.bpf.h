/*
 * A thread leaves the CPU, is woken, and runs again. Most such waits are short, and are summed. A
 * long one becomes a record only once it is over, so that a context switch costs little.
 */
#pragma once

#include "stacks.bpf.h"
#include "wakers.bpf.h"

/* Between this and end_change, the daemon's reading of the schedule does not count. */
static __always_inline __u64 begin_change(struct schedule *schedule, __u64 now)
{
    __u64 ns = now > schedule->since_ns ? now - schedule->since_ns : 0;

    schedule->version++;
    order_stores();
    schedule->since_ns = now;
    return ns;
}

static __always_inline void end_change(struct schedule *schedule, enum thread_state state)
{
    asm volatile("" ::: "memory");
    schedule->state = state;
    schedule->is_clipped = false;
    order_stores();
    schedule->version++;
}

static __always_inline void note_call(struct schedule *schedule, __u32 flags)
{
    struct wait *wait = &schedule->wait;

    wait->flags = flags;
    wait->nr = call_of_task(schedule->task, schedule->registers, flags);
    wait->stack_ns = 0;
    wait->waker.kind = WAKER_UNKNOWN;
    wait->waker.host_tid = 0;
}

VERIFIED_ONCE int begin_wait_record(__u32 slot, __u32 owner)
{
    struct schedule *schedule = schedule_at(slot);
    struct scratch *scratch = scratch_of(owner);

    if (!schedule || !scratch)
        return 0;
    struct wait_record *record = (struct wait_record *)scratch->bytes;

    record->header = (struct record_header){.process = schedule->process,
                                            .kind = RECORD_WAIT,
                                            .tid = {schedule->tid[0], schedule->tid[1]}};
    record->slot = slot;
    record->wait = schedule->wait;
    begin_site(scratch, schedule->task, schedule->wait.nr);
    return 0;
}

VERIFIED_ONCE int submit_wait(__u32 slot, __u32 owner, __u64 stack_ns)
{
    struct schedule *schedule = schedule_at(slot);
    struct process_entry *process = schedule ? process_at(schedule->process) : NULL;
    struct scratch *scratch = scratch_of(owner);

    if (!schedule || !process || !scratch)
        return 0;
    struct wait_record *record = (struct wait_record *)scratch->bytes;
    const struct wait *wait = &record->wait;

    record->wait.stack_ns = stack_ns;
    record->header.audience = unpaused(process, schedule->audience & process->present);
    if (record->header.audience && !submit_scratch(process, scratch, PRIORITY_EVENT))
        count_lost_wait(
            process, wait->asleep_ns < wait->woken_ns && wait->woken_ns < wait->resumed_ns ? 2 : 1);
    return 0;
}

/* After a skipped hook, or a sleep on the way out of a call, it may be in another by now. */
static __always_inline bool is_in_call_of_wait(const struct schedule *schedule)
{
    return call_in(schedule->registers) == schedule->wait.nr &&
           READ(pt_regs, schedule->registers, IP_FIELD) == schedule->wait_ip &&
           READ(pt_regs, schedule->registers, sp) == schedule->wait_sp;
}

/* In the thread itself, which alone can read the call's path and its own stack. */
static __always_inline void send_pending_wait(struct scheduled *thread, const __u32 owner,
                                              const bool with_stacks)
{
    __u64 stack_ns = 0;

    thread->schedule->is_pending = false;
    begin_wait_record(thread->slot, owner);
    if (is_in_call_of_wait(thread->schedule) && settled_process()) {
        if (owner == SCRATCH_CALL_END || stack_settings.reads_in_interrupts ||
            !spec_of(thread->schedule->wait.nr)->target[0].path)
            describe_syscall(owner, thread->schedule->registers, -1, owner == SCRATCH_CALL_END);
        describe_close(owner);
        if (with_stacks)
            stack_ns = stack_for_wait(thread, owner);
    }
    measure_thread(thread->slot, false);
    submit_wait(thread->slot, owner, stack_ns);
}

static __always_inline int call_of_sleep(const struct wait *wait)
{
    return wait->nr < 0 && (wait->flags & WAIT_UNINTERRUPTIBLE) ? IN_FAULT : wait->nr;
}

static __always_inline bool is_sum_for(const struct short_sum *sum, const struct wait *wait)
{
    return sum->count && sum->nr == call_of_sleep(wait) &&
           sum->waker.host_tid == wait->waker.host_tid;
}

static __always_inline struct short_sum *last_sum_of(struct schedule *schedule)
{
    __u64 index = schedule->last_sum;

    opaque(index);
    if (index > SHORT_SUMS)
        index = SHORT_SUMS;
    opaque(index);
    return &schedule->sums[index];
}

/* A sum that the daemon has taken all of is free. With none free, the last takes any sleep. */
VERIFIED_ONCE int choose_sum(__u32 slot)
{
    struct schedule *schedule = schedule_at(slot);

    if (!schedule)
        return 0;
    schedule->last_sum = SHORT_SUMS;
    for (__u32 i = 0; i < SHORT_SUMS; i++) {
        if (is_sum_for(&schedule->sums[i], &schedule->wait)) {
            schedule->last_sum = i;
            return 0;
        }
        if (schedule->last_sum == SHORT_SUMS &&
            schedule->sums[i].count == schedule->counts_taken[i])
            schedule->last_sum = i;
    }
    if (schedule->last_sum == SHORT_SUMS)
        return 0;
    name_waker(slot);
    struct short_sum *sum = last_sum_of(schedule);

    sum->waker = schedule->wait.waker;
    sum->nr = call_of_sleep(&schedule->wait);
    return 0;
}

static __always_inline void sum_short_sleep(struct scheduled *thread, __u64 ns)
{
    if (!is_sum_for(last_sum_of(thread->schedule), &thread->schedule->wait))
        choose_sum(thread->slot);
    struct short_sum *sum = last_sum_of(thread->schedule);

    sum->ns += ns;
    sum->count++;
}

/* A sum's key: the thread, or a number that is no thread's. */
static __always_inline __u32 key_of_waker(__u32 kind)
{
    return kind == WAKER_THREAD ? (__u32)current_ids() : PID_MAX_LIMIT + kind;
}

static __always_inline void wake(struct scheduled *thread, __u32 kind, __u64 now)
{
    struct schedule *schedule = thread->schedule;
    struct wait *wait = &schedule->wait;
    __u64 ns = begin_change(schedule, now);

    schedule->spent_ns[THREAD_SLEEPING] += ns;
    wait->waker = (struct waker){.kind = kind, .host_tid = key_of_waker(kind)};
    wait->woken_ns = now;
    if (ns >= schedule->floor_ns || schedule->is_clipped) {
        wait->flags |= schedule->is_clipped * WAIT_CLIPPED;
        name_waker(thread->slot);
    } else {
        sum_short_sleep(thread, ns);
        wait->asleep_ns = now;
    }
    end_change(schedule, THREAD_RUNNABLE);
}

static __always_inline void handle_waking(struct task_struct *task, void *context)
{
    struct scheduled thread;

    /* One that has yet to leave the CPU will not sleep at all. */
    if (!take_scheduled(&thread, task, THREAD_SLEEPING) ||
        thread.schedule->state != THREAD_SLEEPING)
        return;
    wake(&thread, kind_of_waker(thread.schedule, context), bpf_ktime_get_ns());
}

/* It has no hook of its own coming soon, so the record goes now, from the task before it. */
VERIFIED_ONCE int send_wait_outside_call(__u32 slot, __u32 owner)
{
    struct schedule *schedule = schedule_at(slot);

    if (!schedule)
        return 0;
    begin_wait_record(slot, owner);
    if (schedule->wait.asleep_ns < schedule->wait.woken_ns && schedule->wait.nr < 0 &&
        !(schedule->wait.flags & WAIT_STOPPED) && schedule->task != bpf_get_current_task())
        describe_fault(owner, schedule->registers);
    measure_thread(slot, false);
    return submit_wait(slot, owner, schedule->wait.stack_ns);
}

/* When the scheduler itself noted that the thread was queued, or got its CPU; or else `now`. */
VERIFIED_ONCE __u64 time_by_scheduler(__u32 slot, __u32 of_queueing, __u64 now)
{
    struct schedule *schedule = schedule_at(slot);
    struct task_struct *task = schedule ? (struct task_struct *)schedule->task : NULL;

    if (!schedule || !bpf_core_field_exists(task->sched_info.last_queued) ||
        !bpf_core_field_exists(task->se.cfs_rq))
        return now;
    __u64 noted = of_queueing ? BPF_CORE_READ(task, sched_info.last_queued)
                              : BPF_CORE_READ(task, sched_info.last_arrival);
    __u64 clock = BPF_CORE_READ(task, se.cfs_rq, rq, clock);

    if (!noted || noted > clock)
        return now;
    return clock - noted < now - schedule->since_ns ? now - (clock - noted) : schedule->since_ns;
}

/* It was woken on its way off the CPU, or the kernel has skipped the hook. */
VERIFIED_ONCE int wake_unseen(__u32 slot, __u64 now)
{
    struct scheduled thread = {.slot = slot, .schedule = schedule_at(slot)};

    if (thread.schedule)
        wake(&thread, WAKER_UNKNOWN, time_by_scheduler(slot, true, now));
    return 0;
}

static __always_inline void take_cpu(struct scheduled *thread, __u32 owner, __u64 now)
{
    struct schedule *schedule = thread->schedule;
    struct wait *wait = &schedule->wait;

    if (schedule->state != THREAD_RUNNABLE)
        wake_unseen(thread->slot, now);
    __u64 ns = begin_change(schedule, now);

    schedule->spent_ns[THREAD_RUNNABLE] += ns;
    wait->flags |= schedule->is_clipped * WAIT_CLIPPED;
    wait->resumed_ns = ns >= schedule->floor_ns ? now : wait->woken_ns;
    if (ns < schedule->floor_ns) {
        schedule->short_runnable_ns += ns;
        schedule->short_runnables++;
    }
    bool is_long = wait->asleep_ns < wait->resumed_ns;

    wait->number += is_long;
    end_change(schedule, THREAD_RUNNING);
    if (!is_long)
        return;
    if (wait->waker.host_tid && wait->nr >= 0) { /* it has slept */
        schedule->wait_ip = READ(pt_regs, schedule->registers, IP_FIELD);
        schedule->wait_sp = READ(pt_regs, schedule->registers, sp);
        schedule->is_pending = true;
    } else {
        send_wait_outside_call(thread->slot, owner);
    }
}

/* The current thread was not seen to get its CPU. Some sandboxes hide their own tasks' switches. */
VERIFIED_ONCE int take_cpu_late(__u32 slot, __u32 owner, __u64 now)
{
    struct scheduled thread = {.slot = slot, .schedule = schedule_at(slot)};

    if (thread.schedule)
        take_cpu(&thread, owner, time_by_scheduler(slot, false, now));
    return 0;
}

static __always_inline void leave_cpu(struct scheduled *thread, __u32 task_state, __u64 now,
                                      const bool with_stacks)
{
    struct schedule *schedule = thread->schedule;

    if (schedule->state != THREAD_RUNNING)
        take_cpu_late(thread->slot, SCRATCH_SWITCH, now);
    if (schedule->is_pending)
        send_pending_wait(thread, SCRATCH_SWITCH, with_stacks);
    if (task_state & TASK_DEAD)
        measure_thread(thread->slot, false);
    schedule->spent_ns[THREAD_RUNNING] += begin_change(schedule, now);
    schedule->wait.asleep_ns = schedule->wait.woken_ns = now;
    note_call(schedule, flags_of_sleep(task_state));
    end_change(schedule, task_state & TASK_DEAD ? THREAD_ENDED
                         : task_state           ? THREAD_SLEEPING
                                                : THREAD_RUNNABLE);
    if (with_stacks && !(task_state & TASK_DEAD) && (!task_state || schedule->wait.nr < 0))
        schedule->wait.stack_ns = stack_on_leaving(thread, now);
}

/* As state_of, but with no helper in any variant. */
static __always_inline __u32 state_of_typed(struct task_struct *task)
{
    return bpf_core_field_exists(task->__state) ? task->__state
                                                : ((struct task_struct___old *)task)->state;
}

static __always_inline void handle_switch(bool is_preempted, struct task_struct *previous,
                                          struct task_struct *next, const bool with_stacks)
{
    struct scheduled thread;
    __u64 now = 0;

    if (take_scheduled(&thread, previous, THREAD_RUNNING)) {
        __u32 state = is_preempted ? 0 : state_of_typed(previous) & ~TASK_WAKING;

        leave_cpu(&thread, state, now = bpf_ktime_get_ns(), with_stacks);
    }
    if (take_scheduled(&thread, next, THREAD_RUNNABLE))
        take_cpu(&thread, SCRATCH_SWITCH, now ?: bpf_ktime_get_ns());
}

static __always_inline void handle_call_end(int nr, __s64 ret, const bool with_stacks)
{
    struct scheduled thread;

    if (!find_scheduled(&thread))
        return;
    if (thread.schedule->state != THREAD_RUNNING)
        take_cpu_late(thread.slot, SCRATCH_CALL_END, bpf_ktime_get_ns());
    if (thread.schedule->is_pending)
        send_pending_wait(&thread, SCRATCH_CALL_END, with_stacks);
    if (with_stacks && may_concern_stacks(&thread, nr))
        stack_on_call_exit(&thread, ret);
}
