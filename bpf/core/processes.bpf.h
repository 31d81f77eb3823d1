/* A process's entry, and its places in recordings. */
#pragma once

#include "state.bpf.h"

#define LOCK_TRIES 512 /* outlasts a command: a hook that gave up would leave a child out */
#define EXEC_ID(task) ((__u32)BPF_CORE_READ(task, self_exec_id))

/* From here on no hook finds the process. Its slot stays taken until the daemon releases it. */
static __always_inline void unlist_process(struct process_entry *process)
{
    __u32 tgid = process->host_pid;
    struct index_entry *index = index_of(tgid);

    if (index && index->process[tgid & 3] &&
        slot_of(tgid, index->process[tgid & 3]) == PROCESS_SLOT(process->serial))
        index->process[tgid & 3] = 0;
}

static __always_inline void end_process(struct process_entry *process, enum process_fate fate)
{
    unlist_process(process);
    process->end_ns = bpf_ktime_get_ns();
    order_stores();
    process->fate = fate;
}

static __always_inline __u64 birth_of(struct task_struct *task)
{
    return BPF_CORE_READ(task, group_leader, start_time);
}

/* The task's entry. One that an earlier holder of its pid has left behind is ended. */
static __always_inline struct process_entry *process_of(struct task_struct *task)
{
    struct process_entry *process = find_process(BPF_CORE_READ(task, tgid));

    if (!process || process->birth_ns == birth_of(task))
        return process;
    end_process(process, FATE_VANISHED);
    return NULL;
}

/* For a task that another has entered: it may have passed its exit hook meanwhile. */
VERIFIED_ONCE int end_if_dead(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address;
    struct process_entry *process = process_of(task);

    if (process && !BPF_CORE_READ(task, signal, live.counter))
        end_process(process, FATE_EXITED);
    return 0;
}

/* Guards a process's places: a hook and the daemon may come upon it at once. */
VERIFIED_ONCE int lock_pid(__u32 tgid)
{
    for (int i = 0; i < LOCK_TRIES; i++)
        if (claim(PID_CLAIMS + tgid))
            return true;
    return false;
}

static __always_inline void unlock_pid(__u32 tgid)
{
    release_slot(PID_CLAIMS, tgid);
}

/* The recording's place in the process, or PLACES. */
VERIFIED_ONCE int place_of(__u32 serial, __u32 recording)
{
    struct process_entry *process = process_at(serial);

    if (process && process->serial == serial)
        foreach_place (place, process->present)
            if (process->places[place].recording == recording)
                return place;
    return PLACES;
}

/* Returns the task's entry, which is new unless it had one; or 0 if there is no room. */
VERIFIED_ONCE int capture(__u64 address, __u32 share)
{
    struct task_struct *task = (struct task_struct *)address;
    struct process_entry *process = process_of(task);
    __u32 tgid = BPF_CORE_READ(task, tgid);
    struct index_entry *index = index_of(tgid);

    if (process)
        return process->serial;
    __u32 candidate = has_room(share, TABLE_PROCESSES) ? claim_slot(PROCESS_CLAIMS, tgid) : 0;
    __u64 slot = slot_of(tgid, candidate);

    if (!candidate || !index || !(process = process_at(slot)))
        return 0;
    struct process_entry *parent = process_of(BPF_CORE_READ(task, real_parent));
    __u32 uses = process->serial / PROCESS_SLOTS % 0xffff + 1; /* keeps serials positive ints */

    count_entries(share, TABLE_PROCESSES, 1);
    __builtin_memset(process, 0, sizeof(*process));
    process->serial = uses * PROCESS_SLOTS + slot;
    process->parent = parent ? parent->serial : 0;
    process->shard =
        share * SHARE_SHARDS + share_at(share)->next_shard++ % share_at(share)->shard_count;
    process->birth_ns = birth_of(task);
    process->exec_id = EXEC_ID(task);
    process->start_ns = bpf_ktime_get_ns();
    process->host_pid = tgid;
    task = BPF_CORE_READ(task, group_leader);
    process->daemon_pid = id_at_level(task, shared.daemon_pid_level);
    process->ns_pid = id_at_level(task, BPF_CORE_READ(task, thread_pid, level));
    BPF_CORE_READ_STR_INTO(&process->comm, task, comm);
    order_stores();
    opaque(slot);
    shared.slot_owner[PROCESS_SLOT(slot)] = share + 1;
    index->process[tgid & 3] = candidate;
    return process->serial;
}

/* The view of that pid namespace, which takes an unused one if need be; or -EMLINK. */
VERIFIED_ONCE int take_view(__u32 serial, __u64 address, __u32 level)
{
    struct task_struct *task = (struct task_struct *)address;
    struct process_entry *process = process_at(serial);
    __u32 used = 0;

    if (!process)
        return -EINVAL;
    for (__u32 place = 0; place < PLACES; place++)
        used |= (process->present >> place & 1) << process->places[place].view;
    for (int view = 0; view < VIEWS; view++)
        if ((used >> view & 1) && process->views[view].level == level)
            return view;
    /* One is kept for the daemon's own namespace, so that no user can keep root out. */
    if ((used & 3) == 3 ||
        (used && level != shared.daemon_pid_level &&
         (used & 1 ? process->views[0].level : process->views[1].level) != shared.daemon_pid_level))
        return -EMLINK;
    *(used & 1 ? &process->views[1] : &process->views[0]) =
        (struct view){level, id_at_level(BPF_CORE_READ(task, group_leader), level),
                      id_at_level(BPF_CORE_READ(task, real_parent, group_leader), level)};
    return used & 1;
}

_Static_assert(VIEWS == 2, "take_view chooses between two");

/* A place that is free for the recording, or -EMLINK. */
VERIFIED_ONCE int free_place(__u32 serial, __u32 privileged)
{
    struct process_entry *process = process_at(serial);

    for (__u32 place = 0; process && place < PLACES; place++) {
        /* Root takes its own first. */
        __u32 tried = privileged ? PLACES - 1 - place : place;

        if (!(process->present >> tried & 1) && (privileged || tried < UNPRIVILEGED_PLACES))
            return tried;
    }
    return -EMLINK;
}

/* Sets what a place is recorded for. The pid is locked. */
VERIFIED_ONCE int set_layers(__u32 serial, __u32 place, __u32 layers, __u32 admitted)
{
    struct process_entry *process = process_at(serial);

    if (!process)
        return 0;
    struct place *own = &process->places[bounded(place)];

    if (layers && !own->layers_ever) {
        process->unannounced.at[bounded(place)] = true;
        own->changes = process->changes + 1;
    }
    own->layers_ever |= layers;
    own->was_admitted |= admitted;
    process->admitted = (process->admitted & ~(1 << place)) | admitted << place;
    /* First, so that no thread sends a record with the ids and files that it knew before. */
    descriptors_changed(process);
    __sync_fetch_and_add(&process->changes, 1);
    order_stores();
    for (int layer = 0; layer < LAYER_COUNT; layer++)
        process->audiences[layer] =
            (process->audiences[layer] & ~(1 << place)) | (layers >> layer & 1) << place;
    return 0;
}

/* How a process joins: these, above a set of layers. */
enum joining {
    JOIN_ADMITTED = 1 << LAYERS_MAX,
    JOIN_RUNNING = JOIN_ADMITTED << 1,
    JOIN_CHECKED = JOIN_ADMITTED << 2, /* a child that has yet to run is all that its parent is */
    JOIN_PAUSED = JOIN_ADMITTED << 3,
};

VERIFIED_ONCE int take_place(__u32 serial, __u64 task, __u32 recording_serial, __u32 how)
{
    struct recording_entry *recording = recording_at(recording_serial);
    struct process_entry *process = process_at(serial);
    int place = free_place(serial, recording->privileged);
    int view = take_view(serial, task, shared.daemon_pid_level + recording->pid_depth);

    if (!process || place < 0 || view < 0)
        return -EMLINK;
    __u64 at = bounded(place);

    process->places[at] = (struct place){
        .recording = recording_serial,
        .lost_before = process->lost,
        .joined_ns = process->present ? bpf_ktime_get_ns() : process->start_ns,
        .view = view,
        .was_running = !!(how & JOIN_RUNNING),
    };
    process->was_running |= !!(how & JOIN_RUNNING);
    process->unchecked.at[at] = !(how & JOIN_CHECKED);
    process->paused.at[at] = !!(how & JOIN_PAUSED);
    __sync_fetch_and_add(&recording->processes, 1);
    order_stores();
    process->present |= 1 << at;
    set_layers(serial, at, (__u16)how, !!(how & JOIN_ADMITTED));
    return serial;
}

/*
 * Enters a task in a recording, capturing it under `share` if it is in no other. Returns its
 * serial, or a negative errno.
 */
VERIFIED_ONCE int join(__u64 task, __u32 recording_serial, __u32 share, __u32 how)
{
    struct recording_entry *recording = recording_at(recording_serial);
    __u32 tgid = BPF_CORE_READ((struct task_struct *)task, tgid);
    int result;

    if (recording->serial != recording_serial || !recording->is_open)
        return -EINVAL;
    bool is_locked = lock_pid(tgid);
    struct process_entry *known = process_of((struct task_struct *)task);
    __u32 serial = 0;

    if (known && place_of(known->serial, recording_serial) != PLACES)
        result = -EEXIST;
    else if (!is_locked)
        result = -EBUSY;
    else if (recording->processes >= recording->max_processes || !(serial = capture(task, share)))
        result = -ENOSPC;
    else
        result = take_place(serial, task, recording_serial, how);
    if (is_locked)
        unlock_pid(tgid);
    /* The daemon itself tries again, and tells of a process that is in too many. */
    if (result == -ENOSPC || (result < 0 && result != -EEXIST && (how & JOIN_ADMITTED)))
        __sync_fetch_and_add(&recording->refused, 1);
    return result;
}

/* The pid is locked. */
VERIFIED_ONCE int vacate(__u32 serial, __u32 place)
{
    struct process_entry *process = process_at(serial);

    if (!process || !(process->present >> place & 1))
        return 0;
    __u64 at = bounded(place);
    __u32 recording = process->places[at].recording;

    process->present &= ~(1 << at);
    set_layers(serial, at, 0, false);
    process->unchecked.at[at] = process->unannounced.at[at] = false;
    if (recording_at(recording)->serial == recording)
        __sync_fetch_and_add(&recording_at(recording)->processes, -1);
    return 0;
}
