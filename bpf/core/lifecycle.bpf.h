/* Fork, exec and exit. */
#pragma once

#include "cgroups.bpf.h"
#include "identity.bpf.h"
#include "interruptions.bpf.h"
#include "thread_usage.bpf.h"

static __always_inline __u32 layers_at(const struct process_entry *process, __u32 place)
{
    __u32 layers = 0;

    for (int layer = 0; layer < LAYER_COUNT; layer++)
        layers |= (process->audiences[layer] >> place & 1) << layer;
    return layers;
}

VERIFIED_ONCE int inherit_place(__u32 serial, __u32 place, __u64 task)
{
    struct process_entry *parent = process_at(serial);
    __u64 at = bounded(place);

    if (!parent || !(parent->admitted >> at & 1))
        return 0;
    __u32 how = JOIN_ADMITTED | JOIN_CHECKED | parent->paused.at[at] * JOIN_PAUSED;
    int child = join(task, parent->places[at].recording, SHARE_OF(parent->shard),
                     layers_at(parent, at) | how);
    struct process_entry *entry = process_at(child);

    if (child > 0 && entry)
        entry->cwd_id = parent->cwd_id;
    return 0;
}

/* The child joins its parent's recordings before it first runs. */
static __always_inline void handle_fork(struct task_struct *child)
{
    if (child->pid != child->tgid)
        return;
    struct process_entry *parent = current_process(current_ids() >> 32);

    if (!parent && !shared.watched_cgroups)
        return;
    child = plain_pointer(&child);
    for (__u32 place = 0; parent && place < PLACES; place++)
        inherit_place(parent->serial, place, (__u64)child);
    adopt_by_cgroup(child, 0); /* CLONE_INTO_CGROUP fires no attach hook */
}

static __always_inline void handle_cgroup_attach(struct task_struct *task)
{
    if (!shared.watched_cgroups)
        return;
    task = plain_pointer(&task);
    adopt_by_cgroup(task, JOIN_RUNNING);
    end_if_dead((__u64)task);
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
    if (!submit_scratch(subject->process, scratch, PRIORITY_NAME))
        count_loss(subject, 1, call->start_ns);
}

static __always_inline void handle_exec(__u32 old_tid, const char *filename)
{
    /* First: a launcher may enter the cgroup as root and become the user later. */
    adopt_by_cgroup((struct task_struct *)bpf_get_current_task(), 0);
    struct subject subject = {.process = current_process(current_ids() >> 32)};

    if (subject.process) {
        announce_if_new(subject.process, SCRATCH_EXEC);
        if (audience_of(subject.process, LAYER_POSIX) && find_subject(&subject, old_tid)) {
            struct thread_entry *thread = subject.thread;

            /* Not for a recording that this very exec has brought it into. */
            begin_hook(&subject, SCRATCH_EXEC,
                       audience_of(subject.process, LAYER_POSIX) & thread->call.audience);
            if (thread->interrupted.state == STATE_IN_FLIGHT)
                count_loss(&subject, 1, thread->interrupted.start_ns);
            if (thread->call.state == STATE_IN_FLIGHT && thread->audience)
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

    if (subject.process) {
        if (audience_of(subject.process, LAYER_POSIX) && is_as_checked(subject.process) &&
            find_subject(&subject, ids)) {
            begin_hook(&subject, SCRATCH_DEATH, audience_of(subject.process, LAYER_POSIX));
            finish_interrupted(&subject, EVENT_UNFINISHED);
        }
        send_thread_usage(subject.process->serial, bpf_get_current_task(), true);
        /* The leader may go before its threads. */
        if (!BPF_CORE_READ(task, signal, live.counter)) {
            subject.process->exit_code =
                BPF_CORE_READ(task, signal, group_exit_code) ?: BPF_CORE_READ(task, exit_code);
            if (subject.process->exit_code == SIGKILL && BPF_CORE_READ(task, signal, oom_mm))
                subject.process->exit_code |= KILLED_FOR_MEMORY;
            if (BPF_CORE_READ(task, signal, nr_threads) > 1)
                send_usage_of_late_threads(subject.process->serial);
            end_process(subject.process, FATE_EXITED);
        }
    }
    release_thread(ids);
}
