/*
 * A program that the daemon runs itself, attached to nothing. It names processes and cgroups by
 * descriptor, so a reused pid cannot mislead it and the daemon may live in a pid namespace.
 * It also stands in for bpf(2)'s calls on maps, during which a CPU skips perf's tracepoints.
 */
#pragma once

#include "cgroups.bpf.h"
#include "tasks.bpf.h"
#include "thread_usage.bpf.h"

/* The task behind an open /proc/PID, if it is a live process. */
static __always_inline __u64 live_task_at(__u32 fd)
{
    struct task_struct *task = any_task_at(fd);

    return BPF_CORE_READ(task, signal, live.counter) && !(BPF_CORE_READ(task, flags) & PF_KTHREAD)
               ? (__u64)task
               : 0;
}

/* It is in /proc before its parent has passed the fork hook. */
static __always_inline bool is_being_born(struct task_struct *task)
{
    return state_of(task) & TASK_NEW;
}

VERIFIED_ONCE int is_in_cgroup(__u64 task, __u64 node)
{
    return climb_hierarchies(task, node, 0);
}

static __always_inline int join_by_fd(__u32 fd, __u32 serial, __u32 share)
{
    struct recording_entry *recording = recording_at(serial);
    __u64 task = live_task_at(fd);

    if (!task || (recording->cgroup_node && !is_in_cgroup(task, recording->cgroup_node)))
        return -ESRCH;
    if (is_being_born((struct task_struct *)task))
        return -EBUSY;
    int process = join(task, serial, share & SHARES_MAX, JOIN_RUNNING);

    if (process > 0)
        end_if_dead(task);
    return process;
}

/* The commands that change a process's places. */
VERIFIED_ONCE int change_process(__u32 command, __u32 serial, __u32 recording, __u32 layers)
{
    struct process_entry *process = process_at(serial);
    __u64 slot = serial;

    opaque(slot);
    if (!process || process->serial != serial || !shared.slot_owner[PROCESS_SLOT(slot)])
        return -ESRCH;
    __u32 tgid = process->host_pid;

    if (!lock_pid(tgid))
        return -EBUSY;
    __u32 place = place_of(serial, recording);
    int result = 0;

    if (command == COMMAND_RELEASE) {
        unlist_process(process);
        for (place = 0; place < PLACES; place++)
            vacate(serial, place);
        shared.slot_owner[PROCESS_SLOT(slot)] = 0;
        count_entries(SHARE_OF(process->shard), TABLE_PROCESSES, -1);
        release_slot(PROCESS_CLAIMS, PROCESS_SLOT(serial));
    } else if (place == PLACES) {
        result = -ESRCH;
    } else if (command == COMMAND_LEAVE) {
        vacate(serial, place);
        if ((result = !process->present))
            unlist_process(process);
    } else {
        set_layers(serial, place, layers, command == COMMAND_ADMIT);
    }
    unlock_pid(tgid);
    return result;
}

/* The daemon looks into a process only if this finds it, both before and after. */
VERIFIED_ONCE int find_by_fd(__u32 fd, __u32 recording, __u32 checks_anew)
{
    struct task_struct *task = (struct task_struct *)live_task_at(fd);
    struct process_entry *process = task ? process_of(task) : NULL;

    if (!process)
        return -ESRCH;
    __u64 place = place_of(process->serial, recording);

    if (!recording)
        return process->serial;
    if (place == PLACES || process->paused.at[bounded(place)])
        return -EPERM;
    bool is_checked = process->exec_id == EXEC_ID(task) && !process->unchecked.at[bounded(place)];

    return (is_checked && !checks_anew) || may_adopt(recording, (__u64)task) ? (int)process->serial
                                                                             : -EPERM;
}

/* Ends an entry whose process is past its exit hook. `fd` is the pid's present holder, or -1. */
VERIFIED_ONCE int bury(__u32 serial, int fd)
{
    struct process_entry *process = process_at(serial);
    struct task_struct *task = fd < 0 ? NULL : any_task_at(fd);

    if (!process || process->serial != serial || (fd >= 0 && !task))
        return 0;
    if ((!task || (__u32)BPF_CORE_READ(task, tgid) != process->host_pid ||
         birth_of(task) != process->birth_ns ||
         (BPF_CORE_READ(task, exit_state) && !BPF_CORE_READ(task, signal, live.counter) &&
          BPF_CORE_READ(task, signal, nr_threads) == 1)) &&
        !process->fate)
        end_process(process, FATE_VANISHED);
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
VERIFIED_ONCE int check_file(__u64 address, __u32 share, __u64 id)
{
    const struct file_key *key = &(struct file_key){address, share};
    struct file_identity *known = bpf_map_lookup_elem(&files, key);
    struct file_identity identity = identity_of(key->address);

    if (!known)
        return false;
    /* If another file has the address, a hook may be about to enter that one. */
    if (holds_open_file(key->address) ||
        (references_to(key->address) > 0 && same_file(known, &identity)))
        return known->id == id;
    forget_file(key);
    if (holds_open_file(key->address))
        return -EAGAIN; /* so a name may have gone with it */
    return false;
}

/* The daemon gives these two commands one at a time. */
VERIFIED_ONCE int watch_cgroup(__u32 fd, __u32 serial)
{
    __u64 node = (__u64)BPF_CORE_READ(inode_at(fd), i_private);
    struct recording_entry *recording = recording_at(serial);

    bpf_map_update_elem(&cgroups, &node, &(struct watchers){}, BPF_NOEXIST);
    struct watchers *watchers = bpf_map_lookup_elem(&cgroups, &node);

    for (int tried = 0; watchers && tried < PLACES; tried++) {
        /* Root takes its own first. */
        __u64 i = bounded(recording->privileged ? PLACES - 1 - tried : tried);

        if (!watchers->recordings[i] && (i < UNPRIVILEGED_PLACES || recording->privileged)) {
            recording->cgroup_node = node;
            watchers->recordings[i] = serial;
            __sync_fetch_and_add(&shared.watched_cgroups, 1);
            return 0;
        }
    }
    return -EMLINK;
}

VERIFIED_ONCE int unwatch_cgroup(__u32 serial)
{
    __u64 node = recording_at(serial)->cgroup_node;
    struct watchers *watchers = bpf_map_lookup_elem(&cgroups, &node);
    __u32 others = 0;

    if (!watchers)
        return 0;
    for (int i = 0; i < PLACES; i++) {
        if (watchers->recordings[i] == serial)
            watchers->recordings[i] = 0;
        others |= watchers->recordings[i];
    }
    if (!others)
        bpf_map_delete_elem(&cgroups, &node);
    __sync_fetch_and_add(&shared.watched_cgroups, -1);
    recording_at(serial)->cgroup_node = 0;
    return 0;
}

static __always_inline int measure_thread(__u32 fd, __u32 serial)
{
    struct task_struct *task = any_task_at(fd);
    struct process_entry *process = task ? process_of(task) : NULL;

    return process && process->serial == serial ? send_thread_usage(serial, (__u64)task, false)
                                                : -ESRCH;
}

SEC("raw_tp")
int run_command(__u64 *context)
{
    struct task_struct *self = (struct task_struct *)bpf_get_current_task();
    __u64 command = context[0], first = context[1], second = context[2], third = context[3];

    /* Not every time: each hook on the node reads this line. */
    if (!shared.daemon_host_pid) {
        shared.daemon_host_pid = bpf_get_current_pid_tgid() >> 32;
        shared.daemon_pid_level = BPF_CORE_READ(self, thread_pid, level);
    }
    switch (command) {
    case COMMAND_JOIN:
        return join_by_fd(first, second, third);
    case COMMAND_ADMIT:
    case COMMAND_DISMISS:
    case COMMAND_LEAVE:
    case COMMAND_RELEASE:
        return change_process(command, first, second, third);
    case COMMAND_RELEASE_THREAD:
        release_thread(first);
        return 0;
    case COMMAND_WATCH_CGROUP:
        return watch_cgroup(first, second);
    case COMMAND_UNWATCH_CGROUP:
        return unwatch_cgroup(second);
    case COMMAND_FIND:
        return find_by_fd(first, second, third);
    case COMMAND_BURY:
        return bury(first, second);
    case COMMAND_FORGET_FILE:
        forget_file(&(struct file_key){first, second});
        return 0;
    case COMMAND_CHECK_FILE:
        return check_file(first, second, third);
    case COMMAND_MEASURE_THREAD:
        return measure_thread(first, second);
    default:
        return -EINVAL;
    }
}
