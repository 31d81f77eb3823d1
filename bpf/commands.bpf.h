/*
 * A program that the daemon runs itself, attached to nothing. It names processes and cgroups by
 * descriptor, so a reused pid cannot mislead it and the daemon may live in a pid namespace.
 * It also stands in for bpf(2)'s calls on maps, during which a CPU skips perf's tracepoints.
 */
#pragma once

#include "cgroups.bpf.h"
#include "files.bpf.h"

static __always_inline struct inode *inode_at(__u32 fd)
{
    return BPF_CORE_READ((struct file *)current_file(fd), f_inode);
}

/* The task behind an open /proc/PID, even a zombie, or NULL. */
static __always_inline struct task_struct *any_task_at(__u32 fd)
{
    struct proc_inode *entry = (void *)inode_at(fd) - FIELD_OFFSET(proc_inode, vfs_inode);
    void *link = BPF_CORE_READ(entry, pid, tasks[0].first);

    return link ? link - FIELD_OFFSET(task_struct, pid_links) : NULL;
}

/* The same, if it is a live process. */
static __always_inline struct task_struct *task_at(__u32 fd)
{
    struct task_struct *task = any_task_at(fd);

    return BPF_CORE_READ(task, signal, live.counter) && !(BPF_CORE_READ(task, flags) & PF_KTHREAD)
               ? task
               : NULL;
}

static __always_inline int release_process(__u32 serial)
{
    struct process_entry *process = process_at(serial);

    if (!process || process->serial != serial)
        return -EINVAL;
    unlist_process(process);
    process->layers = 0;
    shared.slot_owner[PROCESS_SLOT(serial)] = 0;
    __sync_fetch_and_add(&recording_at(process->recording)->processes, -1);
    release_slot(PROCESS_CLAIMS, PROCESS_SLOT(serial));
    return 0;
}

static __always_inline int enrol_by_fd(__u32 fd, __u32 recording)
{
    struct task_struct *task = task_at(fd);

    if (!task || (recording_at(recording)->cgroup_node &&
                  (__u32)recording_of_task((__u64)task) != recording))
        return -ESRCH;
    struct process_entry *parent = process_of(BPF_CORE_READ(task, real_parent));
    int serial = enrol(task, recording,
                       parent && parent->recording == recording ? parent->serial : 0, 0, false);
    struct process_entry *process = process_at(serial);

    /* It may have passed its exit hook meanwhile. */
    if (serial > 0 && process && !task_at(fd))
        end_process(process, FATE_EXITED);
    return serial;
}

/* The daemon looks into a process only if this finds it, both before and after. */
static __always_inline int find_by_fd(__u32 fd)
{
    struct task_struct *task = task_at(fd);
    struct process_entry *process = task ? process_of(task) : NULL;

    if (!process)
        return -ESRCH;
    /* No hook has seen its program yet. The leader's id may lag behind a thread's exec. */
    if (process->exec_id != EXEC_ID(BPF_CORE_READ(task, self_exec_id)) &&
        !owner_may_trace(recording_at(process->recording), task))
        return -EPERM;
    return process->serial;
}

/* Whether the process of that pid and birth is past its exit hook. `fd` is the pid's present
 * holder. */
static __always_inline bool is_gone(__u32 tgid, __u64 birth_ns, int fd)
{
    struct task_struct *task = fd < 0 ? NULL : any_task_at(fd);

    if (!task)
        return fd < 0;
    return (__u32)BPF_CORE_READ(task, tgid) != tgid || birth_of(task) != birth_ns ||
           (BPF_CORE_READ(task, exit_state) && !BPF_CORE_READ(task, signal, live.counter) &&
            BPF_CORE_READ(task, signal, nr_threads) == 1);
}

/* What was born after the daemon looked for the pid's holder is left for its next look. */
static __always_inline int bury(__u32 tgid, __u64 look_ns, int fd)
{
    struct process_entry *process = find_process(tgid);
    struct detour *detour = bpf_map_lookup_elem(&detours, &tgid);

    if (process && process->start_ns < look_ns && is_gone(tgid, process->birth_ns, fd) &&
        !process->fate)
        end_process(process, FATE_VANISHED);
    if (detour && detour->birth_ns < look_ns && is_gone(tgid, detour->birth_ns, fd))
        end_detour(tgid);
    return 0;
}

static __always_inline int find_detour(__u32 tgid)
{
    struct detour *detour = bpf_map_lookup_elem(&detours, &tgid);

    return detour ? (int)detour->daemon_pid : -ESRCH;
}

static __always_inline int end_detour_of(__u32 tgid, __u32 recording)
{
    struct detour *detour = bpf_map_lookup_elem(&detours, &tgid);

    if (detour && detour->recording == recording)
        end_detour(tgid);
    return 0;
}

/* Memory that was a struct file may be anything by now. */
static __always_inline bool holds_open_file(__u64 address)
{
    struct file *file = (struct file *)address;
    struct inode *inode = BPF_CORE_READ(file, f_inode);

    return references_to(address) > 0 && inode &&
           BPF_CORE_READ(file, f_path.dentry, d_inode) == inode;
}

/* Drops the entry of a file that was closed unseen, as at exit. */
static __always_inline int check_file(struct file_key *key, __u64 id)
{
    struct file_identity *known = bpf_map_lookup_elem(&files, key);
    struct file_identity identity = identity_of(key->address, 0);

    if (!known)
        return false;
    /* If another file has the address, a hook may be about to enter that one. */
    if (holds_open_file(key->address) ||
        (references_to(key->address) > 0 && same_file(known, &identity)))
        return known->id == id;
    forget_file(key);
    if (holds_open_file(key->address))
        recording_at(key->recording)->lost_names = true;
    return false;
}

static __always_inline int watch_cgroup(__u32 fd, __u32 serial)
{
    __u64 node = (__u64)BPF_CORE_READ(inode_at(fd), i_private);

    if (bpf_map_update_elem(&cgroups, &node, &serial, BPF_NOEXIST))
        return -EBUSY;
    recording_at(serial)->cgroup_node = node;
    __sync_fetch_and_add(&shared.watched_cgroups, 1);
    return 0;
}

static __always_inline int unwatch_cgroup(__u32 serial)
{
    __u64 node = recording_at(serial)->cgroup_node;

    if (bpf_map_delete_elem(&cgroups, &node) == 0)
        __sync_fetch_and_add(&shared.watched_cgroups, -1);
    recording_at(serial)->cgroup_node = 0;
    return 0;
}

SEC("raw_tp")
int run_command(__u64 *context)
{
    __u32 subject = context[1], recording = context[2];
    struct file_key file = {context[1], recording};
    struct task_struct *self = (struct task_struct *)bpf_get_current_task();

    shared.daemon_host_pid = bpf_get_current_pid_tgid() >> 32;
    shared.daemon_pid_level = BPF_CORE_READ(self, thread_pid, level);

    switch (context[0]) {
    case COMMAND_ENROL:
        return enrol_by_fd(subject, recording);
    case COMMAND_RELEASE:
        return release_process(subject);
    case COMMAND_RELEASE_THREAD:
        release_thread(subject);
        return 0;
    case COMMAND_WATCH_CGROUP:
        return watch_cgroup(subject, recording);
    case COMMAND_UNWATCH_CGROUP:
        return unwatch_cgroup(recording);
    case COMMAND_FIND:
        return find_by_fd(subject);
    case COMMAND_BURY:
        return bury(subject, context[2], context[3]);
    case COMMAND_FIND_DETOUR:
        return find_detour(subject);
    case COMMAND_END_DETOUR:
        return end_detour_of(subject, recording);
    case COMMAND_FORGET_FILE:
        forget_file(&file);
        return 0;
    case COMMAND_CHECK_FILE:
        return check_file(&file, context[3]);
    default:
        return -EINVAL;
    }
}
