/* The entries of threads, and the subject that most functions work on. */
#pragma once

#include "state.bpf.h"

/* Brings the current thread's entry up to date with its process's places. */
VERIFIED_ONCE int refresh_thread(__u32 slot)
{
    struct thread_entry *thread = thread_at(slot);
    struct process_entry *process = thread ? process_at(thread->process) : NULL;
    __u32 may_sum = 0;

    if (!thread || !process)
        return 0;
    thread->changes = *(volatile __u32 *)&process->changes;
    __u32 present = process->present;

    for (int view = 0; view < VIEWS; view++)
        thread->tid[view] = id_at_level(current_task(), process->views[view].level);
    thread->sole_recording = 0;
    for (__u32 place = 0; place < PLACES; place++) {
        __u32 serial = process->places[place].recording;

        may_sum |= present >> place & !!recording_at(serial)->summing.below_ns;
        if (present == 1u << place)
            thread->sole_recording = serial;
    }
    thread->may_sum = may_sum;
    thread->may_be_in_call = process->was_running;
    /* A call that nobody wanted is judged again as it ends. */
    if (thread->call.state == STATE_SKIPPED && thread->call.nr != NR_FUTEX)
        thread->call.state = STATE_IDLE;
    return 0;
}

static __always_inline void mark_thread_slot(__u64 slot, bool is_taken)
{
    opaque(slot);
    shared.has_thread[slot % THREAD_SLOTS] = is_taken;
}

static __always_inline void release_thread(__u32 tid)
{
    __u32 slot = find_thread(tid);
    struct thread_entry *thread = thread_at(slot);
    struct index_entry *index = index_of(tid);

    if (!thread || !index)
        return;
    index->thread[tid & 3] = 0;
    thread->process = 0;
    mark_thread_slot(slot, false);
    __u32 share = thread->share;

    if (release_slot(THREAD_CLAIMS, slot)) /* the daemon may be at it too */
        count_entries(share, TABLE_THREADS, -1);
}

/* Gives the current thread a fresh entry, and returns its slot or THREAD_SLOTS. */
VERIFIED_ONCE int begin_thread(__u32 serial)
{
    __u32 tid = current_ids();
    struct process_entry *process = process_at(serial);
    struct index_entry *index = index_of(tid);

    if (!process || !index)
        return THREAD_SLOTS;
    __u32 share = SHARE_OF(process->shard);

    release_thread(tid); /* one from an earlier capture */
    __u32 candidate = has_room(share, TABLE_THREADS) ? claim_slot(THREAD_CLAIMS, tid) : 0;
    __u32 slot = slot_of(tid, candidate);
    struct thread_entry *thread = thread_at(slot);

    if (!candidate || !thread)
        return THREAD_SLOTS;
    count_entries(share, TABLE_THREADS, 1);
    __builtin_memset(thread, 0, sizeof(*thread));
    thread->host_tid = tid;
    thread->share = share;
    thread->daemon_tid = id_at_level(current_task(), shared.daemon_pid_level);
    order_stores();
    thread->process = serial;
    mark_thread_slot(slot, true);
    index->thread[tid & 3] = candidate;
    refresh_thread(slot);
    return slot;
}

struct subject {
    struct process_entry *process;
    struct thread_entry *thread;
    __u32 slot;
};

/* Finds the current thread's entry, if it has one. */
static __always_inline bool find_subject(struct subject *subject, __u32 tid)
{
    subject->slot = find_thread(tid);
    subject->thread = thread_at(subject->slot);
    if (!subject->thread || subject->thread->process != subject->process->serial)
        return false;
    if (subject->thread->changes != subject->process->changes)
        refresh_thread(subject->slot);
    return true;
}

static __always_inline bool begin_subject(struct subject *subject)
{
    subject->slot = begin_thread(subject->process->serial);
    subject->thread = thread_at(subject->slot);
    return subject->thread;
}

static __always_inline bool subject_at(struct subject *subject, __u32 slot)
{
    subject->slot = slot;
    subject->thread = thread_at(slot);
    if (!subject->thread)
        return false;
    subject->process = process_at(subject->thread->process);
    return subject->process;
}
