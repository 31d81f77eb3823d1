/*
 * A process that runs a privileged program leaves its user's recording. It and its descendants are
 * then on a detour, of which nothing is recorded, until one runs a program that the user may trace
 * again. That is how a setuid container runtime starts the job.
 */
#pragma once

#include "trust.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, DETOURS_MAX);
    __type(key, __u32); /* pid */
    __type(value, struct detour);
} detours SEC(".maps");

static __always_inline void end_detour(__u32 tgid)
{
    struct detour *detour = bpf_map_lookup_elem(&detours, &tgid);

    if (!detour)
        return;
    __u32 serial = detour->recording;

    if (bpf_map_delete_elem(&detours, &tgid) == 0 && recording_at(serial)->serial == serial)
        __sync_fetch_and_add(&recording_at(serial)->detours, -1);
}

/* The task's detour. One that an earlier holder of its pid has left behind is ended. */
static __always_inline struct detour *detour_of(struct task_struct *task)
{
    __u32 tgid = BPF_CORE_READ(task, tgid);
    struct detour *detour = bpf_map_lookup_elem(&detours, &tgid);

    if (!detour || detour->birth_ns == birth_of(task))
        return detour;
    end_detour(tgid);
    return NULL;
}

static __always_inline void begin_detour(struct task_struct *task, __u32 serial, __u32 layers)
{
    struct recording_entry *recording = recording_at(serial);

    if (recording->serial != serial || detour_of(task))
        return;
    __u32 tgid = BPF_CORE_READ(task, tgid);
    struct detour detour = {
        serial, layers, birth_of(task),
        id_at_level(BPF_CORE_READ(task, group_leader), shared.daemon_pid_level)};

    if (recording->detours < recording->max_processes &&
        bpf_map_update_elem(&detours, &tgid, &detour, BPF_NOEXIST) == 0)
        __sync_fetch_and_add(&recording->detours, 1);
    else
        __sync_fetch_and_add(&recording->refused, 1);
}

static __always_inline void inherit_detour(struct task_struct *parent, struct task_struct *child)
{
    struct detour *detour = detour_of(parent);

    if (detour)
        begin_detour(child, detour->recording, detour->layers);
}

/* After an exec of the current process. */
static __always_inline void return_from_detour(void)
{
    __u64 address = bpf_get_current_task();
    struct task_struct *task = (struct task_struct *)address;
    struct detour *detour = detour_of(task);

    if (!detour || exec_was_secure() || !may_adopt(detour->recording, address))
        return;
    enrol(task, detour->recording, 0, detour->layers, true);
    end_detour(BPF_CORE_READ(task, tgid));
}
