/* A program that the daemon runs on any thread, recorded or not, to see what it is doing. */
#include "bpf/layers/wait_sites.bpf.h"

#define SCRATCH_LOOK 0

struct thread_look look SEC(".data.look") = {};

/* Each CPU's clock for tasks falls behind by what interrupts and a hypervisor take. */
static __always_inline __u64 time_asleep(struct task_struct *task)
{
    if (!bpf_core_field_exists(task->se.cfs_rq))
        return 0;
    struct rq *queue = BPF_CORE_READ(task, se.cfs_rq, rq);
    __u64 left = BPF_CORE_READ(task, se.exec_start) + BPF_CORE_READ(queue, clock) -
                 BPF_CORE_READ(queue, clock_task);
    __u64 now = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), se.cfs_rq, rq, clock);

    return now > left ? now - left : 1;
}

VERIFIED_ONCE int read_thread(__u64 address, __u64 registers)
{
    struct task_struct *task = (struct task_struct *)address;

    look.switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
    look.state = BPF_CORE_READ(task, exit_state) ? THREAD_ENDED : thread_state_of(task);
    look.exec_id = BPF_CORE_READ(task, self_exec_id);
    look.flags = flags_of_sleep(state_of(task));
    look.asleep_for_ns = look.state == THREAD_SLEEPING ? time_asleep(task) : 0;
    look.has_user_stack = registers && BPF_CORE_READ(task, mm);
    look.thread_pointer = BPF_CORE_READ(task, THREAD_POINTER_FIELD);
    BPF_CORE_READ_STR_INTO(&look.name, task, comm);
    bpf_probe_read_kernel(look.registers, USER_REGISTERS * sizeof(__u64), (void *)registers);
    for (int number = 1; number <= 6; number++)
        look.args[number] = read_argument(registers, number);
    return 0;
}

/* (a descriptor of /proc/PID/task/TID, the descriptor that its poll waits on or -1) */
SEC("raw_tp")
int run_command(__u64 *context)
{
    __u64 task = (__u64)any_task_at(context[0]), registers = registers_of(task);
    struct scratch *scratch = scratch_of(SCRATCH_LOOK);

    if (!task || !scratch)
        return -ESRCH;
    read_thread(task, registers);
    begin_site(scratch, task,
               look.state == THREAD_SLEEPING ? call_of_task(task, registers, look.flags)
                                             : IN_NO_CALL);
    if (site_in(scratch)->nr >= 0) {
        describe_syscall(SCRATCH_LOOK, registers, context[1], false);
        describe_close(SCRATCH_LOOK);
    } else if (look.state == THREAD_SLEEPING && !(look.flags & WAIT_STOPPED)) {
        describe_fault(SCRATCH_LOOK, registers);
    }
    bpf_probe_read_kernel(&look.site, sizeof(look.site) + sizeof(look.path), site_in(scratch));
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
