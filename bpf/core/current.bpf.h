/*
 * The entry of the process that a hook runs in. A kernel may skip any hook, the ones for exit and
 * exec too, so an entry is trusted only for the process and the program that it was checked for.
 */
#pragma once

#include "threads.bpf.h"
#include "trust.bpf.h"

/*
 * A process that runs a privileged program is paused in its user's recordings, and so are its
 * descendants, until one runs a program that the user may trace again. That is how a setuid
 * container runtime starts the job.
 */
VERIFIED_ONCE int review_place(__u32 serial, __u32 place, __u32 has_new_program)
{
    struct process_entry *process = process_at(serial);
    __u64 at = bounded(place);

    if (!process || !(process->present >> at & 1) ||
        !(has_new_program || process->unchecked.at[at]))
        return 0;
    __u32 recording = process->places[at].recording;
    bool allowed =
        recording_at(recording)->privileged == PRIVILEGE_ROOT ||
        (!(has_new_program && exec_was_secure()) && may_adopt(recording, bpf_get_current_task()));

    if (!allowed && !process->paused.at[at])
        __sync_fetch_and_add(&recording_at(recording)->privileged_execs, 1);
    process->paused.at[at] = !allowed;
    if (has_new_program)
        process->unannounced.at[at] = !!process->places[at].layers_ever;
    order_stores();
    process->unchecked.at[at] = false;
    return 0;
}

/* A process keeps its share when it becomes another user, so root has to be told. */
static __always_inline void note_tenant(const struct process_entry *process)
{
    __u32 uid = bpf_get_current_uid_gid();
    struct share_entry *share = share_at(SHARE_OF(process->shard));

    if (uid && !share->tenant)
        share->tenant = uid;
    else if (uid && uid != share->tenant)
        share->is_mixed = true;
}

/* Whether the entry is the current process's. Each of its places is then checked. */
VERIFIED_ONCE int review_process(__u32 serial)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct process_entry *process = process_of(task);

    if (!process || process->serial != serial)
        return false;
    bool has_new_program = process->exec_id != EXEC_ID(task);

    for (__u32 place = 0; place < PLACES; place++)
        review_place(serial, place, has_new_program);
    note_tenant(process);
    if (has_new_program) {
        descriptors_changed(process);
        bpf_get_current_comm(process->comm, sizeof(process->comm));
        order_stores();
        process->exec_id = EXEC_ID(task);
    }
    return true;
}

static __always_inline bool is_as_checked(const struct process_entry *process)
{
    if (process->unchecked.any)
        return false;
    if (has_typed_task()) {
        struct task_struct *task = typed_task();

        return task->group_leader->start_time == process->birth_ns &&
               (__u32)task->self_exec_id == process->exec_id;
    }
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();

    return birth_of(task) == process->birth_ns && EXEC_ID(task) == process->exec_id;
}

static __always_inline struct process_entry *current_process(__u32 tgid)
{
    struct process_entry *process = find_process(tgid);

    return process && (is_as_checked(process) || review_process(process->serial)) ? process : NULL;
}
