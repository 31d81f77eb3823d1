/* Who ends a sleep. These run in the task that is current as it is woken, which may be any. */
#pragma once

#include "schedules.bpf.h"

#define LOOPBACK_NET 127

/* The kernel delivers a packet for its own host within the sender's call, but as an interrupt. */
VERIFIED_ONCE int sends_to_this_host(__u64 task, __u64 registers)
{
    if (role_of(call_in(registers)) != WAITS_TO_SEND)
        return false;
    struct sock_common *socket =
        (struct sock_common *)socket_of(file_of_task(task, read_argument(registers, 1)));
    __u64 ends[2][2] = {};

    if (BPF_CORE_READ(socket, skc_family) == AF_INET) {
        __u32 peer = BPF_CORE_READ(socket, skc_daddr);

        return (__u8)peer == LOOPBACK_NET || (peer && peer == BPF_CORE_READ(socket, skc_rcv_saddr));
    }
    if (BPF_CORE_READ(socket, skc_family) != AF_INET6 ||
        !bpf_core_field_exists(socket->skc_v6_daddr))
        return false;
    bpf_core_read(ends[0], sizeof(ends[0]), &socket->skc_v6_daddr);
    bpf_core_read(ends[1], sizeof(ends[1]), &socket->skc_v6_rcv_saddr);
    return ends[0][1] && ends[0][0] == ends[1][0] && ends[0][1] == ends[1][1];
}

/* As plain_pointer, but with no helper: the verifier forgets the type of what a table holds. */
static __always_inline __u64 as_number(struct schedule *schedule, const void *pointer)
{
    *(volatile __u64 *)&schedule->wakers_word = (__u64)pointer;
    return *(volatile __u64 *)&schedule->wakers_word;
}

/*
 * `frame` is an address on the stack that the hook runs on. An interrupt has a stack of its own,
 * unless it broke into user code, and then the task is in no call.
 */
static __always_inline __u32 kind_of_waker(struct schedule *sleeper, const void *frame)
{
    __u32 flags;
    __u64 stack;

    if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf)) {
        struct task_struct *task = bpf_get_current_task_btf();

        flags = task->flags;
        stack = as_number(sleeper, task->stack);
    } else {
        struct task_struct *task = (struct task_struct *)bpf_get_current_task();

        flags = BPF_CORE_READ(task, flags);
        stack = (__u64)BPF_CORE_READ(task, stack);
    }
    __u64 registers = stack + scheduler.offset_of_registers;
    bool is_own_stack = as_number(sleeper, frame) - stack < scheduler.offset_of_registers;

    if (flags & (PF_KTHREAD | PF_IDLE))
        return is_own_stack && !(flags & PF_IDLE) ? WAKER_KERNEL : WAKER_INTERRUPT;
    if (!is_own_stack)
        return sends_to_this_host(bpf_get_current_task(), registers) ? WAKER_THREAD
                                                                     : WAKER_INTERRUPT;
    return (flags & (PF_EXITING | PF_IO_WORKER)) || call_in(registers) >= 0 ? WAKER_THREAD
                                                                            : WAKER_INTERRUPT;
}

static __always_inline __u64 namespace_at(struct task_struct *task, __u32 level)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);

    if (level > BPF_CORE_READ(pid, level))
        return 0;
    return (__u64)plain_pointer((char *)pid + FIELD_OFFSET(pid, numbers) +
                                level * bpf_core_type_size(struct upid) + FIELD_OFFSET(upid, ns));
}

VERIFIED_ONCE int name_waker(__u32 slot)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct schedule *schedule = schedule_at(slot);
    struct process_entry *process = schedule ? process_at(schedule->process) : NULL;

    if (!schedule || !process || schedule->wait.waker.kind != WAKER_THREAD)
        return 0;
    struct task_struct *sleeper = (struct task_struct *)schedule->task;
    struct waker *waker = &schedule->wait.waker;

    /* Of another user's process nothing is told. */
    if (BPF_CORE_READ(task, real_cred, uid.val) != BPF_CORE_READ(sleeper, real_cred, uid.val)) {
        waker->kind = WAKER_STRANGER;
        return 0;
    }
    for (int view = 0; view < VIEWS; view++) {
        __u32 level = process->views[view].level;

        if (namespace_at(task, level) == namespace_at(sleeper, level)) {
            waker->pid[view] = id_at_level(BPF_CORE_READ(task, group_leader), level);
            waker->tid[view] = id_at_level(task, level);
        }
    }
    return 0;
}
