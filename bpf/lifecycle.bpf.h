/* Fork, exec and exit. */
#pragma once

#include "call_exit.bpf.h"
#include "cgroups.bpf.h"
#include "identity.bpf.h"

/* The child is enrolled before it first runs. */
static __always_inline void handle_fork(struct task_struct *child)
{
    if (child->pid != child->tgid)
        return;
    struct process_entry *process = current_process(current_ids() >> 32);

    if (!process || !process->admitted) {
        if (!adopt_by_cgroup(child)) /* CLONE_INTO_CGROUP fires no attach hook */
            inherit_detour(current_task(), child);
        return;
    }
    int serial = enrol(child, process->recording, process->serial, process->layers, true);
    struct process_entry *entry = process_at(serial);

    if (serial > 0 && entry)
        entry->cwd_id = process->cwd_id;
}

/* The old program's memory is gone, so the path comes from the kernel's copy. */
static __always_inline void finish_exec(struct subject *subject, const char *filename)
{
    struct scratch *scratch = scratch_of(SCRATCH_EXEC);
    struct call *call = &subject->thread->call;
    char start[8] = {};

    if (!scratch)
        return;
    struct path_bytes *path = &scratch->call.target[0].path;

    begin_call_record(subject, scratch, 0, bpf_ktime_get_ns());
    bpf_probe_read_kernel_str(start, sizeof(start), filename);
    if (call->target[0].file) {
        /* execveat makes up a /dev/fd name. */
        struct mm_struct *mm = READ(task_struct, current_task(), mm);
        struct file *file = READ(mm_struct, mm, exe_file);

        append_walk(scratch, SCRATCH_EXEC, (__u64)READ(file, file, f_path.dentry),
                    (__u64)READ(file, file, f_path.mnt), path);
        path->from_cwd = true;
    } else {
        path->from_cwd = start[0] != '/';
        if (path->from_cwd)
            append_walk(scratch, SCRATCH_EXEC, call->cwd_dentry, call->cwd_mount, path);
        path->typed = append_kernel_string(scratch, filename, TYPED_PATH_MAX);
    }
    if (!submit_scratch(subject, scratch, PRIORITY_NAME))
        count_loss(subject, 1, call->start_ns);
}

static __always_inline void handle_exec(__u32 old_tid, const char *filename)
{
    struct subject subject = {.process = process_of(current_task())};
    struct process_entry *process = subject.process;

    if (!process) {
        return_from_detour();
        /* A launcher may enter the cgroup as root and become the user later. */
        adopt_by_cgroup(current_task());
    } else if (review_process(process->serial, true) && layers_of(process)) {
        announce_process(process->serial, SCRATCH_EXEC);
        if ((process->layers & LAYER_IO) && find_subject(&subject, old_tid)) {
            if (subject.thread->interrupted.state == STATE_IN_FLIGHT)
                count_loss(&subject, 1, subject.thread->interrupted.start_ns);
            if (subject.thread->call.state == STATE_IN_FLIGHT)
                finish_exec(&subject, filename);
        }
    }
    /* A thread that execs takes over the leader's tid, and starts afresh. */
    release_thread(old_tid);
}

static __always_inline void handle_exit(void)
{
    __u64 ids = current_ids();
    struct task_struct *task = current_task();
    struct subject subject = {.process = find_process(ids >> 32) ? process_of(task) : NULL};
    /* The leader may go before its threads. */
    bool is_last = !BPF_CORE_READ(task, signal, live.counter);

    if (subject.process) {
        if ((layers_of(subject.process) & LAYER_IO) && find_subject(&subject, ids) &&
            is_as_checked(subject.process, subject.process->exec_id)) {
            subject.thread->scratch = SCRATCH_DEATH;
            finish_interrupted(&subject, EVENT_UNFINISHED);
        }
        if (is_last) {
            subject.process->exit_code =
                BPF_CORE_READ(task, signal, group_exit_code) ?: BPF_CORE_READ(task, exit_code);
            end_process(subject.process, FATE_EXITED);
        }
    }
    if (is_last)
        end_detour(ids >> 32);
    release_thread(ids);
}
