/* What the scheduler counts of a thread anyway, so that a summary needs no hook on it. */
#pragma once

#include "submit.bpf.h"

#define LATE_THREADS_MAX 128

/* Sends the thread's totals to its process's summaries. Returns whether there are any. */
VERIFIED_ONCE int send_thread_usage(__u32 serial, __u64 address, __u32 is_last)
{
    struct task_struct *task = (struct task_struct *)address;
    struct process_entry *process = process_at(serial);
    __u32 audience = 0;

    if (!process)
        return false;
    for (__u32 place = 0; place < PLACES; place++)
        audience |= (recording_at(process->places[place].recording)->is_summary & 1) << place;
    audience &= audience_of(process, LAYER_POSIX);
    void *ring = audience ? ring_of(process) : NULL;
    struct usage_record *record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : NULL;

    if (!record)
        return false;
    /* Such a thread has sent its last long ago, perhaps, and the daemon has forgotten it. */
    if (BPF_CORE_READ(task, exit_state)) {
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
        return true;
    }
    record->header =
        (struct record_header){.process = serial, .audience = audience, .kind = RECORD_USAGE};
    record->thread = address;
    record->start_ns = BPF_CORE_READ(task, start_time);
    record->end_ns = bpf_ktime_get_ns();
    record->running_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    record->runnable_ns = bpf_core_field_exists(task->sched_info.run_delay)
                              ? (__s64)BPF_CORE_READ(task, sched_info.run_delay)
                              : -1;
    record->is_last = is_last;
    BPF_CORE_READ_INTO(&record->name, task, comm);
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return true;
}

/* Threads that exit together may reach their hooks only after another has ended the process. */
VERIFIED_ONCE int send_usage_of_late_threads(__u32 serial)
{
    struct task_struct *self = (struct task_struct *)bpf_get_current_task();
    __u64 head = (__u64)BPF_CORE_READ(self, signal) + FIELD_OFFSET(signal_struct, thread_head);
    __u64 link = head;

    for (int i = 0; i < LATE_THREADS_MAX; i++) {
        link = (__u64)plain_pointer((void *)link);
        __u64 task = link - FIELD_OFFSET(task_struct, thread_node);

        if (!link || link == head || !send_thread_usage(serial, task, true))
            break;
    }
    return 0;
}
