/* Adopting the processes that turn up in a recorded cgroup. */
#pragma once

#include "trust.bpf.h"

#define CGROUP_DEPTH_MAX 32
#define HIERARCHIES_MAX 20

struct watchers {
    __u32 recordings[PLACES];
};

/* By a cgroup's kernfs node, which the daemon's open descriptor pins. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, RECORDING_SLOTS);
    __type(key, __u64);
    __type(value, struct watchers);
} cgroups SEC(".maps");

VERIFIED_ONCE int offer_to_watchers(__u64 node, __u64 task, __u32 how)
{
    struct watchers *watchers = bpf_map_lookup_elem(&cgroups, &node);

    for (int i = 0; watchers && i < PLACES; i++) {
        __u32 serial = watchers->recordings[i];

        if (serial && may_adopt(serial, task))
            join(task, serial, recording_at(serial)->share, recording_at(serial)->layers | how);
    }
    return 0;
}

/*
 * Goes up from a cgroup. Returns whether it comes to the node `sought`; with none, it offers the
 * task to every recording on the way.
 */
VERIFIED_ONCE int climb_cgroups(__u64 address, __u64 task, __u64 sought, __u32 how)
{
    struct cgroup *cgroup = (struct cgroup *)address;

    for (int depth = 0; depth < CGROUP_DEPTH_MAX && cgroup; depth++) {
        __u64 node = (__u64)BPF_CORE_READ(cgroup, kn);

        if (!sought)
            offer_to_watchers(node, task, how);
        else if (node == sought)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

/* The same from each of the task's cgroups: it has one in every hierarchy, v1 or v2. */
static __always_inline bool climb_hierarchies(__u64 task, __u64 sought, __u32 how)
{
    struct css_set *set = BPF_CORE_READ((struct task_struct *)task, cgroups);
    __u64 head = (__u64)set + FIELD_OFFSET(css_set, cgrp_links);
    __u64 node = head;

    for (int i = 0; i < HIERARCHIES_MAX; i++) {
        node = (__u64)BPF_CORE_READ((struct list_head *)node, next);
        if (node == head || !node)
            break;
        struct cgrp_cset_link *link = (void *)(node - FIELD_OFFSET(cgrp_cset_link, cgrp_link));

        if (climb_cgroups((__u64)BPF_CORE_READ(link, cgrp), task, sought, how))
            return true;
    }
    return false;
}

static __always_inline void adopt_by_cgroup(struct task_struct *task, __u32 how)
{
    /* Recording the daemon or its agents would feed on itself. */
    if (shared.watched_cgroups && !(BPF_CORE_READ(task, flags) & PF_KTHREAD) &&
        (__u32)BPF_CORE_READ(task, tgid) != shared.daemon_host_pid &&
        (__u32)BPF_CORE_READ(task, real_parent, tgid) != shared.daemon_host_pid)
        climb_hierarchies((__u64)task, 0, JOIN_ADMITTED | how);
}
