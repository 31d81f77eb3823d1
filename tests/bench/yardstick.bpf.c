/* What the tracer is measured against: hooks that do nothing, and the least that a tracer can do.
 */
#include "bpf/core/access.bpf.h"

/* The workload has one thread. */
struct {
    __u64 pid, start_ns;
} state SEC(".data.state") = {};

struct {
    __uint(type, 27); /* BPF_MAP_TYPE_RINGBUF */
    __uint(max_entries, 32 << 20);
} ring SEC(".maps");

SEC("tp_btf/sys_enter")
int empty_enter(void)
{
    return 0;
}

SEC("tp_btf/sys_exit")
int empty_exit(void)
{
    return 0;
}

SEC("tp_btf/sys_enter")
int floor_enter(void)
{
    if (current_ids() >> 32 == state.pid)
        state.start_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/sys_exit")
int floor_exit(__u64 *context)
{
    if (current_ids() >> 32 != state.pid)
        return 0;
    __u64 end_ns = bpf_ktime_get_ns(), *record = bpf_ringbuf_reserve(&ring, 4 * sizeof(__u64), 0);

    if (!record)
        return 0;
    record[0] = state.pid;
    record[1] = state.start_ns;
    record[2] = end_ns;
    record[3] = context[1];
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return 0;
}

/* What any tracer of waits and their wakers needs: two hooks, and for the job the time in each. */
SEC("tp_btf/sched_waking")
int idle_waking(void)
{
    return 0;
}

SEC("tp_btf/sched_switch")
int idle_switch(void)
{
    return 0;
}

SEC("tp_btf/sched_waking")
int timed_waking(void)
{
    return !bpf_ktime_get_ns();
}

SEC("tp_btf/sched_switch")
int timed_switch(void)
{
    return !bpf_ktime_get_ns();
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
