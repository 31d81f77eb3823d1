/* The hooks as BTF tracepoints, which cost least. */
#pragma once

#include "bpf/core/call_ends.bpf.h"
#include "bpf/core/lifecycle.bpf.h"
#include "syscalls.bpf.h"
#include "uring.bpf.h"

SEC("tp_btf/sys_enter")
int on_sys_enter(__u64 *context)
{
    __u64 ids = current_ids();
    struct process_entry *process = current_process(ids >> 32);

    if (process)
        handle_sys_enter(process, ids, (struct pt_regs *)context[0], context[1]);
    return 0;
}

SEC("tp_btf/sys_exit")
int on_sys_exit(__u64 *context)
{
    __u64 ids = current_ids();
    struct process_entry *process = current_process(ids >> 32);

    if (process) {
        handle_sys_exit(process, ids, (struct pt_regs *)context[0], context[1]);
        hand_on_call_end(context);
    }
    return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *context)
{
    handle_fork((struct task_struct *)context[1]);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *context)
{
    handle_exec(context[1], BPF_CORE_READ((struct linux_binprm *)context[2], filename));
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *context __attribute__((unused)))
{
    handle_exit();
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_attach(__u64 *context)
{
    handle_cgroup_attach((struct task_struct *)context[2]);
    return 0;
}

/* The daemon points this at the tracepoint, which Linux 6.4 renamed from io_uring_submit_sqe. */
SEC("tp_btf")
int on_uring_submit(__u64 *context)
{
    if (find_process(current_ids() >> 32))
        handle_uring_submit(plain_pointer(context));
    return 0;
}

SEC("tp_btf/io_uring_complete")
int on_uring_complete(__u64 *context)
{
    if (find_process(current_ids() >> 32))
        handle_uring_complete(plain_pointer(context + 1));
    return 0;
}
