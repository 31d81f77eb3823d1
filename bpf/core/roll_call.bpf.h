/*
 * Tells a program whether a recording wants to hear from it, so that it need not wait for the
 * daemon. A socket's filter runs in the sender. A datagram that it drops counts as sent, and the
 * socket refuses one that it keeps.
 */
#pragma once

#include "state.bpf.h"

SEC("socket")
int roll_call(void *datagram __attribute__((unused)))
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    const struct process_entry *process = find_process(BPF_CORE_READ(task, tgid));
    int is_wanted = 0;

    for (__u32 place = 0; process && place < PLACES; place++)
        is_wanted |= (process->present >> place) &
                     (recording_at(process->places[place].recording)->privileged != PRIVILEGE_SITE);
    return is_wanted;
}
