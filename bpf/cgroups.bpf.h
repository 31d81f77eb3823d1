/* Enrolling the processes that turn up in a recorded cgroup. */
#pragma once

#include "trust.bpf.h"

#define CGROUP_DEPTH_MAX 32
#define HIERARCHIES_MAX 20

/* From a cgroup's kernfs node, which the daemon's open descriptor pins, to a recording. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, RECORDING_SLOTS);
    __type(key, __u64);
    __type(value, __u32);
} cgroups SEC(".maps");

/*
 * The nearest recording, from this cgroup upwards, that may adopt the task: an inner one that may
 * not must not hide it from an outer one. Failing that the nearest of all, or 0.
 */
VERIFIED_ONCE int recording_of_cgroup(__u64 address, __u64 task)
{
    struct cgroup *cgroup = (struct cgroup *)address;
    int nearest = 0;

    for (int depth = 0; depth < CGROUP_DEPTH_MAX && cgroup; depth++) {
        __u64 node = (__u64)BPF_CORE_READ(cgroup, kn);
        __u32 *found = bpf_map_lookup_elem(&cgroups, &node);
        __u32 serial = found ? *found : 0;

        if (serial && may_adopt(serial, task))
            return serial;
        nearest = nearest ?: serial;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return nearest;
}

/* A task is in one cgroup of each hierarchy, v1 or v2. Chooses among them in the same way. */
VERIFIED_ONCE int recording_of_task(__u64 task)
{
    struct css_set *set = BPF_CORE_READ((struct task_struct *)task, cgroups);
    __u64 head = (__u64)set + FIELD_OFFSET(css_set, cgrp_links);
    __u64 node = head;
    int first = 0;

    for (int i = 0; i < HIERARCHIES_MAX; i++) {
        node = (__u64)BPF_CORE_READ((struct list_head *)node, next);
        if (node == head || !node)
            break;
        struct cgrp_cset_link *link = (void *)(node - FIELD_OFFSET(cgrp_cset_link, cgrp_link));
        int serial = recording_of_cgroup((__u64)BPF_CORE_READ(link, cgrp), task);

        if (serial && may_adopt(serial, task))
            return serial;
        first = first ?: serial;
    }
    return first;
}

/* Returns the process's entry if it is new to a recording. */
static __always_inline struct process_entry *adopt_by_cgroup(struct task_struct *typed_task)
{
    if (!shared.watched_cgroups)
        return NULL;
    struct task_struct *task = plain_pointer(&typed_task);

    /* Recording the daemon or its writers would feed on itself. */
    if ((BPF_CORE_READ(task, flags) & PF_KTHREAD) ||
        (__u32)BPF_CORE_READ(task, tgid) == shared.daemon_host_pid ||
        (__u32)BPF_CORE_READ(task, real_parent, tgid) == shared.daemon_host_pid)
        return NULL;
    __u32 serial = recording_of_task((__u64)task);

    if (!serial || !may_adopt(serial, (__u64)task))
        return NULL;
    int process = enrol(task, serial, 0, recording_at(serial)->layers, true);

    return process > 0 ? process_at(process) : NULL;
}

static __always_inline void handle_cgroup_attach(struct task_struct *task)
{
    struct process_entry *process = adopt_by_cgroup(task);

    if (!process)
        return;
    process->was_running = true;
    /* Unlike one that forks or execs, it may be dead, or have passed its exit hook meanwhile. */
    if (!BPF_CORE_READ(task, signal, live.counter))
        end_process(process, FATE_EXITED);
}
