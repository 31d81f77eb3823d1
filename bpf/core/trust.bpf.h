/* Whom the owner of a recording may trace. */
#pragma once

#include "processes.bpf.h"

#define USER_NAMESPACE_DEPTH_MAX 33
#define AUXV_PAIRS 28

/* A user has every capability over a user namespace that they made, and over all those within. */
VERIFIED_ONCE int owns_namespace(__u32 uid, __u64 address)
{
    struct user_namespace *space = (struct user_namespace *)address;

    for (int i = 0; i < USER_NAMESPACE_DEPTH_MAX && BPF_CORE_READ(space, level) > 1; i++)
        space = BPF_CORE_READ(space, parent);
    return BPF_CORE_READ(space, level) == 1 && BPF_CORE_READ(space, owner.val) == uid;
}

static __always_inline bool may_read_memory(__u32 uid, struct task_struct *task)
{
    __u64 flags = 0;

    if (bpf_core_field_exists(task->exec_state))
        return BPF_CORE_READ(task, exec_state, dumpable) == TASK_DUMPABLE_OWNER ||
               owns_namespace(uid, (__u64)BPF_CORE_READ(task, exec_state, user_ns));
    struct mm_struct *mm = BPF_CORE_READ(task, mm);

    if (bpf_core_field_exists(mm->flags))
        flags = BPF_CORE_READ(mm, flags);
    else
        bpf_core_read(&flags, sizeof(flags), &((struct mm_struct___wrapped *)mm)->flags);
    return (flags & 3) == TASK_DUMPABLE_OWNER ||
           owns_namespace(uid, (__u64)BPF_CORE_READ(mm, user_ns));
}

static __always_inline bool has_only_ids(const struct cred *cred, __u32 uid, __u32 gid)
{
    __u64 capabilities = ~0ull;

    bpf_core_read(&capabilities, sizeof(capabilities), &cred->cap_permitted);
    return !capabilities && BPF_CORE_READ(cred, uid.val) == uid &&
           BPF_CORE_READ(cred, euid.val) == uid && BPF_CORE_READ(cred, suid.val) == uid &&
           BPF_CORE_READ(cred, gid.val) == gid && BPF_CORE_READ(cred, egid.val) == gid &&
           BPF_CORE_READ(cred, sgid.val) == gid;
}

/* The kernel's ptrace rule for an owner with no capabilities. */
static __always_inline bool owner_may_trace(struct recording_entry *recording,
                                            struct task_struct *task)
{
    const struct cred *cred = BPF_CORE_READ(task, real_cred);
    __u32 uid = recording->owner_uid;

    return recording->privileged == PRIVILEGE_ROOT ||
           ((has_only_ids(cred, uid, recording->owner_gid) ||
             owns_namespace(uid, (__u64)BPF_CORE_READ(cred, user_ns))) &&
            may_read_memory(uid, task));
}

/* Whether the recording may have the task: its owner could trace it, and can name it. */
VERIFIED_ONCE int may_adopt(__u32 serial, __u64 address)
{
    struct recording_entry *recording = recording_at(serial);
    struct task_struct *task = (struct task_struct *)address;

    return owner_may_trace(recording, task) &&
           id_at_level(task, shared.daemon_pid_level + recording->pid_depth);
}

/* Whether the kernel told the current program that it has privilege, by a security module's too. */
VERIFIED_ONCE int exec_was_secure(void)
{
    struct mm_struct *mm = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm);
    const __u64 packed = 1ull << 32 | AT_SECURE; /* as a 32-bit program has it */
    __u64 pair[2];

    for (int i = 0; i < AUXV_PAIRS; i++) {
        bpf_probe_read_kernel(pair, sizeof(pair),
                              (char *)mm + FIELD_OFFSET(mm_struct, saved_auxv) + i * sizeof(pair));
        if (!pair[0])
            break;
        if ((pair[0] == AT_SECURE && pair[1] == 1) || pair[0] == packed || pair[1] == packed)
            return true;
    }
    return false;
}
