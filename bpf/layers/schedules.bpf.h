/*
 * Each thread's schedule. Only the scheduler's hooks and the thread itself change one, and the
 * scheduler runs those for a thread one after another, so there is no lock.
 */
#pragma once

#include "bpf/core/current.bpf.h"
#include "wait_sites.bpf.h"

#define CGROUP_DEPTH_MAX 16
#define NO_QUOTA (~0ull)

/* This object's own buffers. The first two each have another, SCRATCH_BESIDE further on. */
enum { SCRATCH_SWITCH, SCRATCH_CALL_END, SCRATCH_BESIDE, SCRATCH_SAMPLE = 4, SCRATCH_COMMAND };

struct scheduler_state scheduler SEC(".data.scheduler") = {};

/* As pid_index. This object has its own `claims` too. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PID_MAX_LIMIT / 8);
    __type(key, __u32);
    __type(value, __u8[8]);
} schedule_index SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, SCHEDULE_SLOTS);
    __type(key, __u32);
    __type(value, struct schedule);
} schedules SEC(".maps");

static __always_inline __u8 *candidate_of(__u64 tid)
{
    __u32 key = tid / 8;
    __u8 *eight = bpf_map_lookup_elem(&schedule_index, &key);

    opaque(tid);
    return eight ? eight + (tid & 7) : NULL;
}

/* The slot, or SCHEDULE_SLOTS, which no lookup finds. */
static __always_inline __u32 find_schedule(__u32 tid)
{
    __u8 *candidate = candidate_of(tid);

    return candidate && *candidate ? slot_of(tid, *candidate) : SCHEDULE_SLOTS;
}

static __always_inline struct schedule *schedule_at(__u32 slot)
{
    return bpf_map_lookup_elem(&schedules, &slot);
}

static __always_inline void set_owner(__u64 slot, __u32 process)
{
    opaque(slot);
    scheduler.owners[slot & (SCHEDULE_SLOTS - 1)] = process;
}

static __always_inline bool is_scheduled_for(const struct process_entry *process)
{
    return process->audiences[LAYER_WAITS] | process->audiences[LAYER_STACKS];
}

/*
 * The current process, for a hook that may run in the middle of an exec. The new program's
 * privileges are not all in place then, so it must not be judged.
 */
static __always_inline struct process_entry *settled_process(void)
{
    __u32 tgid = current_ids() >> 32;
    struct process_entry *process = find_process(tgid);

    return process && process->exec_id == (__u32)READ(task_struct, current_task(), self_exec_id)
               ? current_process(tgid)
               : NULL;
}

static __always_inline void count_lost_wait(struct process_entry *process, __u64 events)
{
    if (!process->loss_start_ns)
        process->loss_start_ns = bpf_ktime_get_ns();
    add_loss(process->serial, 0, events);
}

/* A recording keeps its place in the audience until it has left, so it gets its last waits. */
VERIFIED_ONCE int review_schedule_place(__u32 slot, __u32 place)
{
    struct schedule *schedule = schedule_at(slot);
    struct process_entry *process = schedule ? process_at(schedule->process) : NULL;
    __u64 at = bounded(place);

    if (!schedule || !process || !(process->present >> at & 1) ||
        !(process->places[at].layers_ever & (1 << LAYER_WAITS | 1 << LAYER_STACKS)))
        return 0;
    __u64 floor_ns = recording_at(process->places[at].recording)->min_wait_ns;

    schedule->audience |= (process->places[at].layers_ever >> LAYER_WAITS & 1) << at;
    if (floor_ns < schedule->floor_ns)
        schedule->floor_ns = floor_ns;
    if (!schedule->since_ns && process->places[at].joined_ns < schedule->begun_ns)
        schedule->begun_ns = process->places[at].joined_ns;
    return 0;
}

VERIFIED_ONCE int refresh_schedule(__u32 slot)
{
    struct schedule *schedule = schedule_at(slot);
    struct process_entry *process = schedule ? process_at(schedule->process) : NULL;

    if (!schedule || !process)
        return 0;
    schedule->changes = *(volatile __u32 *)&process->changes;
    schedule->audience = 0;
    schedule->floor_ns = ~0ull;
    for (__u32 place = 0; place < PLACES; place++)
        review_schedule_place(slot, place);
    for (int view = 0; view < VIEWS; view++)
        schedule->tid[view] =
            id_at_level((struct task_struct *)schedule->task, process->views[view].level)
                ?: schedule->tid[view];
    return 0;
}

static __always_inline void measure_quota(struct thread_measures *measures,
                                          struct task_struct *task)
{
    if (!bpf_core_field_exists(((struct task_group *)0)->cfs_bandwidth.quota))
        return;
    struct task_group *group = BPF_CORE_READ(task, sched_task_group);

    measures->cpu_quota_ns = measures->throttled_ns = measures->throttled_periods = 0;
    for (int depth = 0; group && depth < CGROUP_DEPTH_MAX; depth++) {
        __u64 quota = BPF_CORE_READ(group, cfs_bandwidth.quota);

        if (quota != NO_QUOTA) {
            __u64 period = BPF_CORE_READ(group, cfs_bandwidth.period);

            measures->throttled_ns += BPF_CORE_READ(group, cfs_bandwidth.throttled_time);
            measures->throttled_periods += BPF_CORE_READ(group, cfs_bandwidth.nr_throttled);
            if (!measures->cpu_quota_ns || (quota >> 10) * (measures->cpu_period_ns >> 10) <
                                               (measures->cpu_quota_ns >> 10) * (period >> 10)) {
                measures->cpu_quota_ns = quota;
                measures->cpu_period_ns = period;
            }
        }
        group = BPF_CORE_READ(group, parent);
    }
}

static __always_inline bool is_still_there(const struct schedule *schedule)
{
    struct task_struct *task = (struct task_struct *)schedule->task;

    return BPF_CORE_READ(task, start_time) == schedule->birth_ns &&
           (__u32)BPF_CORE_READ(task, pid) == schedule->host_tid;
}

/* Returns -ESRCH if the thread is gone, as after a skipped hook, or an exec that changed its id. */
VERIFIED_ONCE int measure_thread(__u32 slot, __u32 with_quota)
{
    struct schedule *schedule = schedule_at(slot);

    if (!schedule || !is_still_there(schedule))
        return -ESRCH;
    struct task_struct *task = (struct task_struct *)schedule->task;

    BPF_CORE_READ_STR_INTO(&schedule->measures.name, task, comm);
    schedule->measures.major_faults = BPF_CORE_READ(task, maj_flt);
    schedule->measures.minor_faults = BPF_CORE_READ(task, min_flt);
    if (with_quota)
        measure_quota(&schedule->measures, task);
    return 0;
}

VERIFIED_ONCE int fill_schedule(__u32 slot, __u64 address, __u32 serial, __u32 state)
{
    struct task_struct *task = (struct task_struct *)address;
    struct schedule *schedule = schedule_at(slot);

    if (!schedule)
        return 0;
    __builtin_memset(schedule, 0, sizeof(*schedule));
    schedule->process = serial;
    schedule->task = address;
    schedule->birth_ns = BPF_CORE_READ(task, start_time);
    schedule->registers = registers_of(address);
    schedule->host_tid = BPF_CORE_READ(task, pid);
    schedule->daemon_tid = id_at_level(task, shared.daemon_pid_level);
    schedule->begun_ns = bpf_ktime_get_ns();
    schedule->state = state == THREAD_SLEEPING && is_on_cpu(task) ? THREAD_RUNNING : state;
    refresh_schedule(slot);
    measure_thread(slot, false);
    /* A child is dated a little before it joins its parent's recordings. */
    schedule->is_clipped = schedule->birth_ns < schedule->begun_ns &&
                           BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
    if (schedule->birth_ns > schedule->begun_ns) {
        schedule->begun_ns = schedule->birth_ns;
    } else {
        schedule->faults_before[0] = schedule->measures.major_faults;
        schedule->faults_before[1] = schedule->measures.minor_faults;
    }
    schedule->since_ns = schedule->wait.asleep_ns = schedule->wait.woken_ns = schedule->begun_ns;
    schedule->wait.flags = flags_of_sleep(state_of(task));
    schedule->wait.nr = call_of_task(address, schedule->registers, schedule->wait.flags);
    return 0;
}

/* Gives a task that has been in that state a schedule. Returns its slot, or SCHEDULE_SLOTS. */
VERIFIED_ONCE int begin_schedule(__u64 address, __u32 state)
{
    struct task_struct *task = (struct task_struct *)address;
    struct process_entry *process = find_process(BPF_CORE_READ(task, tgid));
    __u32 tid = BPF_CORE_READ(task, pid);
    __u8 *index = candidate_of(tid);

    if (!process || !index || process->birth_ns != birth_of(task) ||
        (BPF_CORE_READ(task, flags) & PF_EXITING) || !claim(PID_CLAIMS + tid))
        return SCHEDULE_SLOTS;
    __u32 slot = find_schedule(tid), share = SHARE_OF(process->shard);
    struct schedule *schedule = schedule_at(slot);

    if (!schedule || schedule->process != process->serial || schedule->task != address ||
        !is_still_there(schedule)) {
        __u32 candidate = has_room(share, TABLE_SCHEDULES) ? claim_slot(THREAD_CLAIMS, tid) : 0;

        slot = candidate ? slot_of(tid, candidate) : SCHEDULE_SLOTS;
        if ((schedule = schedule_at(slot))) {
            __u64 process_slot = process->serial;

            count_entries(share, TABLE_SCHEDULES, 1);
            fill_schedule(slot, address, process->serial, state);
            schedule->share = share;
            order_stores();
            *index = candidate;
            set_owner(slot, process->serial);
            opaque(process_slot);
            __sync_fetch_and_add(&scheduler.threads_begun[PROCESS_SLOT(process_slot)], 1);
        } else {
            count_lost_wait(process, 1);
        }
    }
    release_slot(PID_CLAIMS, tid);
    return slot;
}

/* A thread of a process that has one of these layers. */
struct scheduled {
    struct process_entry *process;
    struct schedule *schedule;
    __u32 slot;
};

/*
 * `task` is one that the verifier knows the type of. If it has no schedule yet, it has been in that
 * state. Any other task on the node is turned away by one byte.
 */
static __always_inline bool take_scheduled(struct scheduled *thread, struct task_struct *task,
                                           enum thread_state state)
{
    if (!(thread->process = find_process(task->tgid)))
        return false;
    thread->slot = find_schedule(task->pid);
    thread->schedule = schedule_at(thread->slot);
    if (thread->schedule && thread->schedule->process == thread->process->serial &&
        thread->schedule->task == (__u64)task && thread->schedule->birth_ns == task->start_time) {
        if (thread->schedule->changes != thread->process->changes)
            refresh_schedule(thread->slot);
        return true;
    }
    if (!is_scheduled_for(thread->process))
        return false;
    thread->slot = begin_schedule((__u64)plain_pointer(&task), state);
    return (thread->schedule = schedule_at(thread->slot));
}

/* The current thread, if it has a schedule. */
static __always_inline bool find_scheduled(struct scheduled *thread)
{
    __u64 ids = current_ids();

    if (!(thread->process = find_process(ids >> 32)))
        return false;
    thread->slot = find_schedule(ids);
    thread->schedule = schedule_at(thread->slot);
    return thread->schedule && thread->schedule->process == thread->process->serial &&
           thread->schedule->task == (__u64)current_task();
}

VERIFIED_ONCE int release_schedule(__u32 slot)
{
    struct schedule *schedule = schedule_at(slot);
    __u8 *index = schedule ? candidate_of(schedule->host_tid) : NULL;

    if (!schedule || !index || !schedule->process)
        return 0;
    __u32 share = schedule->share;

    if (find_schedule(schedule->host_tid) == slot)
        *index = 0;
    schedule->process = 0;
    set_owner(slot, 0);
    order_stores();
    if (release_slot(THREAD_CLAIMS, slot))
        count_entries(share, TABLE_SCHEDULES, -1);
    return 0;
}
