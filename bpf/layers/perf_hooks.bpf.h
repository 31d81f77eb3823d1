/*
 * The hooks as perf's tracepoints. Linux 7 lets a task be preempted inside a BTF tracepoint's
 * program, and skips that program for every other task on the CPU meanwhile. These run with
 * preemption off.
 */
#pragma once

#include "bpf/core/call_ends.bpf.h"
#include "bpf/core/lifecycle.bpf.h"
#include "syscalls.bpf.h"
#include "uring.bpf.h"

/* With 0, a program hides the tracepoint from whoever else is using perf. */
#define PASS_ON 1

extern struct task_struct *bpf_task_from_pid(__s32 pid) __ksym;
extern void bpf_task_release(struct task_struct *task) __ksym;

#define current_registers() ((struct pt_regs *)bpf_task_pt_regs(current_task()))

SEC("tp/raw_syscalls/sys_enter")
int on_sys_enter(struct trace_event_raw_sys_enter *context)
{
    __u64 ids = current_ids();
    struct process_entry *process = current_process(ids >> 32);

    if (process)
        handle_sys_enter(process, ids, current_registers(), context->id);
    return PASS_ON;
}

SEC("tp/raw_syscalls/sys_exit")
int on_sys_exit(struct trace_event_raw_sys_exit *context)
{
    __u64 ids = current_ids();
    struct process_entry *process = current_process(ids >> 32);

    if (process) {
        handle_sys_exit(process, ids, current_registers(), context->ret);
        hand_on_call_end(context);
    }
    return PASS_ON;
}

SEC("tp/sched/sched_process_fork")
int on_fork(struct trace_event_raw_sched_process_fork *context)
{
    struct task_struct *child = bpf_task_from_pid(context->child_pid);

    if (child) {
        handle_fork(child);
        bpf_task_release(child);
    }
    return PASS_ON;
}

SEC("tp/sched/sched_process_exec")
int on_exec(struct trace_event_raw_sched_process_exec *context)
{
    handle_exec(context->old_pid, (char *)context + (context->__data_loc_filename & 0xffff));
    return PASS_ON;
}

SEC("tp/sched/sched_process_exit")
int on_exit(void *context __attribute__((unused)))
{
    settle_last_page_in();
    handle_exit();
    return PASS_ON;
}

SEC("tp/cgroup/cgroup_attach_task")
int on_cgroup_attach(struct trace_event_raw_cgroup_migrate *context)
{
    struct task_struct *task = bpf_task_from_pid(context->pid);

    if (task) {
        handle_cgroup_attach(task);
        bpf_task_release(task);
    }
    return PASS_ON;
}

SEC("tp/io_uring/io_uring_submit_req")
int on_uring_submit(struct trace_event_raw_io_uring_submit_req *context)
{
    handle_uring_submit(context->req);
    return PASS_ON;
}

SEC("tp/io_uring/io_uring_complete")
int on_uring_complete(struct trace_event_raw_io_uring_complete *context)
{
    handle_uring_complete((__u64)context->req);
    return PASS_ON;
}

SEC("?tp/filemap/mm_filemap_add_to_page_cache")
int on_new_pages(struct trace_event_raw_mm_filemap_op_page_cache *context)
{
    struct subject subject;

    if (may_page_in(&subject))
        add_pages(&subject, context->i_ino, context->s_dev, context->index, context->order);
    return PASS_ON;
}

SEC("?tp/filemap/mm_filemap_fault")
int on_file_fault(struct trace_event_raw_mm_filemap_fault *context)
{
    struct subject subject;

    if (find_pager(&subject))
        begin_file_fault(&subject, context->i_ino, context->s_dev, context->index);
    return PASS_ON;
}

SEC("?tp/filemap/mm_filemap_map_pages")
int on_pages_mapped(void *context __attribute__((unused)))
{
    handle_pages_mapped();
    return PASS_ON;
}
