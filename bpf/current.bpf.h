/*
 * The entry of the process that a hook runs in. A kernel may skip any hook, the ones for exit and
 * exec too, so an entry is trusted only for the process and the program that it was checked for.
 */
#pragma once

#include "detours.bpf.h"

/* Whether the current process, which has that entry's pid, stays in its recording. */
VERIFIED_ONCE int review_process(__u32 serial, __u32 has_new_program)
{
    __u64 address = bpf_get_current_task();
    struct task_struct *task = (struct task_struct *)address;
    struct process_entry *process = process_of(task);

    if (!process || process->serial != serial)
        return false;
    if (!recording_at(process->recording)->privileged &&
        ((has_new_program && exec_was_secure()) || !may_adopt(process->recording, address))) {
        if (process->admitted)
            begin_detour(task, process->recording, process->layers);
        end_process(process, FATE_GAINED_PRIVILEGE);
        return false;
    }
    if (has_new_program) {
        descriptors_changed(process);
        bpf_get_current_comm(process->comm, sizeof(process->comm));
        process->announced = false;
    }
    process->exec_id = EXEC_ID(BPF_CORE_READ(task, self_exec_id));
    return true;
}

static __always_inline bool is_as_checked(const struct process_entry *process, __u32 exec_id)
{
    /* From Linux 5.11, even the portable programs can read this much with no helper. */
    if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf)) {
        struct task_struct *task = bpf_get_current_task_btf();

        return task->group_leader->start_time == process->birth_ns &&
               EXEC_ID(task->self_exec_id) == exec_id;
    }
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();

    return birth_of(task) == process->birth_ns &&
           EXEC_ID(BPF_CORE_READ(task, self_exec_id)) == exec_id;
}

static __always_inline struct process_entry *current_process(__u32 tgid)
{
    struct process_entry *process = find_process(tgid);

    if (!process)
        return NULL;
    __u32 exec_id = *(volatile __u32 *)&process->exec_id; /* another thread may be reviewing it */

    return is_as_checked(process, exec_id) ||
                   review_process(process->serial, exec_id != EXEC_UNSEEN)
               ? process
               : NULL;
}
