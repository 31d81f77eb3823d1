/* Where a thread's time goes, interval by interval, and its short waits. */
#pragma once

#include "bpf/waits.h"
#include "daemon/pfw/event.h"
#include "daemon/recording/member.h"

/* What has been written of one schedule. */
struct thread_times {
    uint64_t slot;
    UT_hash_handle hh;
    uint64_t written_ns; /* the lines so far reach to here */
    uint64_t idle_ns;    /* and it has done nothing but sleep up to here */
    uint32_t version;
    uint32_t last_wait;    /* the number of the last that came as a record */
    uint8_t introduced;    /* the places that have its present name and CPUs */
    uint8_t has_last_wait; /* those that are stopping, and have been given the wait under way */
    bool is_read;
    char name[16];
    char *cpus;
    uint64_t spent_ns[THREAD_ENDED];
    uint64_t faults[2];
    struct tally_of_waits {
        uint32_t count;
        uint64_t ns;
    } short_runnable, short_sleeps[SHORT_SUMS + 1];
    /* What was long enough for another recording to have as an event. */
    struct tally_of_waits own_runnable[PLACES];
    struct own_sum *own_sums;
};

struct thread_times *thread_times_new(struct allowance *memory, unsigned slot);
void thread_times_free(struct allowance *memory, struct thread_times *thread);

/*
 * Writes what the thread has done up to `end_ns`, and leaves its schedule in `schedule`. If it has
 * only slept, that may wait, unless `is_due`. Returns whether the thread is still there.
 */
bool thread_times_write(struct process *process, uint8_t audience, struct thread_times *thread,
                        uint64_t end_ns, bool is_due, struct schedule *schedule);

/* `thread` may be NULL, for one that has ended. */
void thread_times_add_sleep(struct thread_times *thread, struct member *member, int nr,
                            const struct waker *waker, uint64_t ns);
void thread_times_add_runnable(struct thread_times *thread, struct member *member, uint64_t ns);

/* Returns how many args it has put, at most 3. */
size_t put_waker(struct arg *args, const struct waker *waker, const struct member *member);
