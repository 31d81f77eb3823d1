/* What a task is doing, and its user registers. It need not be the current one. */
#pragma once

#include "bpf/core/tasks.bpf.h"
#include "bpf/waits.h"

#define KERNEL_STACK_SIZE 16384

static __always_inline bool is_on_cpu(struct task_struct *task)
{
    bool on_cpu = false;

    /* An int or a byte, by the kernel. */
    bpf_probe_read_kernel(&on_cpu, 1, (char *)task + FIELD_OFFSET(task_struct, on_cpu));
    return on_cpu;
}

/* Where in its kernel stack every task keeps its user registers. */
static __always_inline __u64 registers_offset(void)
{
    if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs)) {
        struct task_struct *task = bpf_get_current_task_btf();
        long registers = bpf_task_pt_regs(task);

        return plain_pointer(&registers) - BPF_CORE_READ(task, stack);
    }
    __u64 size = settings.page_size > KERNEL_STACK_SIZE ? settings.page_size : KERNEL_STACK_SIZE;

    return size - bpf_core_type_size(struct pt_regs);
}

/* The address of its struct pt_regs, or 0 if it is no user thread any more. */
VERIFIED_ONCE __u64 registers_of(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address;
    __u64 stack = (__u64)BPF_CORE_READ(task, stack);

    return stack && !(BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER))
               ? stack + registers_offset()
               : 0;
}

/* The syscall that those registers are in, or -1. */
static __always_inline int call_in(__u64 registers)
{
    int nr = registers ? (int)READ(pt_regs, registers, SYSCALL_FIELD) : -1;

    return nr >= 0 && nr < MAX_SYSCALLS ? nr : -1;
}

VERIFIED_ONCE __u64 read_argument(__u64 registers, __u32 number)
{
    struct pt_regs *regs = (struct pt_regs *)registers;

    switch (number) {
    case 1:
        return BPF_CORE_READ(regs, ARGUMENT_1);
    case 2:
        return BPF_CORE_READ(regs, ARGUMENT_2);
    case 3:
        return BPF_CORE_READ(regs, ARGUMENT_3);
    case 4:
        return BPF_CORE_READ(regs, ARGUMENT_4);
    case 5:
        return BPF_CORE_READ(regs, ARGUMENT_5);
    default:
        return BPF_CORE_READ(regs, ARGUMENT_6);
    }
}

static __always_inline enum thread_state thread_state_of(struct task_struct *task)
{
    return is_on_cpu(task) ? THREAD_RUNNING : state_of(task) ? THREAD_SLEEPING : THREAD_RUNNABLE;
}

static __always_inline __u32 flags_of_sleep(__u32 state)
{
    if (state & (TASK_STOPPED | TASK_TRACED))
        return WAIT_STOPPED;
    return state & TASK_UNINTERRUPTIBLE ? WAIT_UNINTERRUPTIBLE : 0;
}

/* A stopped thread's registers still hold the call that the signal broke off. */
static __always_inline int call_of_task(__u64 task, __u64 registers, __u32 flags)
{
    return (flags & WAIT_STOPPED) || IS_32_BIT_TASK(task) ? IN_NO_CALL : call_in(registers);
}
