/*
 * The programs of the waits and stacks layers, which are loaded when a recording first wants one.
 * Each hook is here with and without stacks, so that a kernel that refuses those still has waits.
 * The scheduler runs its tracepoints with interrupts off, so no kernel skips these hooks.
 */
#include "bpf/layers/waits.bpf.h"

#ifdef VARIANT_PREEMPTIBLE
#define CALL_END_SECTION "tp/raw_syscalls/sys_exit"
#define CALL_END_CONTEXT struct trace_event_raw_sys_exit
#define CALL_END_NR(context) ((context)->id)
#define CALL_END_RESULT(context) ((context)->ret)
#define CALL_END_RETURN 1 /* as PASS_ON in perf_hooks.bpf.h */
#else
#define CALL_END_SECTION "tp_btf/sys_exit"
#define CALL_END_CONTEXT __u64
#define CALL_END_NR(context) SYSCALL_NR((struct pt_regs *)(context)[0])
#define CALL_END_RESULT(context) ((context)[1])
#define CALL_END_RETURN 0
#endif

SEC("tp_btf/sched_waking")
int on_waking(__u64 *context)
{
    handle_waking((struct task_struct *)context[0], context);
    return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *context)
{
    handle_switch(context[0], (void *)context[1], (void *)context[2], false);
    return 0;
}

SEC("tp_btf/sched_switch")
int on_switch_with_stacks(__u64 *context)
{
    handle_switch(context[0], (void *)context[1], (void *)context[2], true);
    return 0;
}

/* The core hands on to these where it can; see call_ends.bpf.h. */
SEC(CALL_END_SECTION)
int on_call_end(CALL_END_CONTEXT *context)
{
    handle_call_end(CALL_END_NR(context), CALL_END_RESULT(context), false);
    return CALL_END_RETURN;
}

SEC(CALL_END_SECTION)
int on_call_end_with_stacks(CALL_END_CONTEXT *context)
{
    handle_call_end(CALL_END_NR(context), CALL_END_RESULT(context), true);
    return CALL_END_RETURN;
}

/* For a thread that may never pass the scheduler: it sleeps for good, or has a CPU to itself. */
VERIFIED_ONCE int watch_thread(__u32 fd, __u32 serial)
{
    struct task_struct *task = any_task_at(fd);
    struct process_entry *process = task ? find_process(BPF_CORE_READ(task, tgid)) : NULL;

    if (!process || process->serial != serial)
        return -ESRCH;
    struct schedule *schedule = schedule_at(begin_schedule((__u64)task, thread_state_of(task)));

    /* A recording from another pid namespace may have come since it last ran. */
    for (int view = 0; schedule && view < VIEWS; view++)
        schedule->tid[view] = id_at_level(task, process->views[view].level) ?: schedule->tid[view];
    return 0;
}

SEC("raw_tp")
int run_command(__u64 *context)
{
    switch (context[0]) {
    case SCHEDULER_PREPARE:
        scheduler.offset_of_registers = registers_offset();
        return 0;
    case SCHEDULER_WATCH:
        return watch_thread(context[1], context[2]);
    case SCHEDULER_MEASURE:
        return measure_thread(context[1], true);
    case SCHEDULER_RELEASE:
        return release_schedule(context[1]);
    default:
        return -EINVAL;
    }
}

/* The registers are those that the tick has interrupted. */
SEC("perf_event")
int on_tick(__s64 *registers)
{
    take_sample(registers[IP_WORD] < 0);
    return 0;
}

SEC("raw_tp")
int run_image_command(__u64 *context)
{
    struct task_struct *task = any_task_at(context[1]);
    __u32 serial = context[2] >> 32;
    struct process_entry *process = process_at(serial);

    if (!task || !process || process->serial != serial || EXEC_ID(task) != (__u32)context[2])
        return -ESRCH;
    if (context[0] == IMAGE_WATCH && process->exec_id == (__u32)context[2])
        renew_image(serial, (__u64)task, SCRATCH_COMMAND);
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
