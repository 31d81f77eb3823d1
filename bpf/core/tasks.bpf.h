/* Reading a task that may not be the current one. */
#pragma once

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

static __always_inline __u32 state_of(struct task_struct *task)
{
    return bpf_core_field_exists(task->__state) ? READ(task_struct, task, __state)
                                                : READ(task_struct___old, task, state);
}
