/* Putting records in the rings, and counting those that do not fit. */
#pragma once

#include "current.bpf.h"

/* One per shard. The daemon makes them. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, SHARES_MAX *SHARE_SHARDS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} rings SEC(".maps");

/* Events leave the ring's last eighth to the records that name files and processes. */
enum priority { PRIORITY_EVENT, PRIORITY_NAME, PRIORITY_IDENTITY };

static __always_inline void *ring_of(struct process_entry *process)
{
    __u32 shard = process->shard;

    return bpf_map_lookup_elem(&rings, &shard);
}

/* The flags to submit with, or 0 if there is no room. A wakeup per record would cost 1 us. */
static __always_inline __u64 admission(void *ring, __u32 shard, __u64 size, enum priority priority)
{
    __u64 backlog = ring_backlog(ring);
    __u64 eighth = share_at(SHARE_OF(shard))->ring_eighth;

    if (priority == PRIORITY_EVENT && backlog > 7 * eighth)
        return 0;
    if (priority == PRIORITY_IDENTITY &&
        (share_at(SHARE_OF(shard))->calm_shards >> shard % SHARE_SHARDS & 1))
        return BPF_RB_FORCE_WAKEUP;
    __u64 end = backlog + size + 8;

    /* Only just past each eighth. Racing producers may jump one, but hardly all. */
    return end >= eighth && (end & (eighth - 1)) < size + 256 ? BPF_RB_FORCE_WAKEUP
                                                              : BPF_RB_NO_WAKEUP;
}

static __always_inline void fill_header(struct record_header *header, struct subject *subject,
                                        enum record_kind kind)
{
    struct thread_entry *thread = subject->thread;

    *header = (struct record_header){.process = thread->process,
                                     .audience = thread->audience,
                                     .kind = kind,
                                     .tid = {thread->tid[0], thread->tid[1]}};
}

/* The places that may have wanted an event. `finishing` are those of the hook or call under way. */
static __always_inline __u32 listeners(const struct process_entry *process, __u32 finishing)
{
    __u32 audience = finishing & process->admitted;

    for (int layer = 0; layer < LAYER_COUNT; layer++)
        audience |= process->audiences[layer];
    return unpaused(process, audience);
}

/* The other places are let off first, so that the daemon never sees the loss as theirs. */
VERIFIED_ONCE int add_loss(__u32 serial, __u32 finishing, __u64 events)
{
    struct process_entry *process = process_at(serial);

    if (!process)
        return 0;
    __u32 others = process->present & ~listeners(process, finishing);

    foreach_place (place, others)
        __sync_fetch_and_add(&process->places[place].lost_before, events);
    if (others)
        order_stores();
    __sync_fetch_and_add(&process->lost, events);
    return 0;
}

static __always_inline void count_loss(struct subject *subject, __u64 events, __u64 start_ns)
{
    if (!subject->thread->gap_count)
        subject->thread->gap_start_ns = start_ns;
    if (!subject->process->loss_start_ns)
        subject->process->loss_start_ns = start_ns;
    subject->thread->gap_count += events;
    add_loss(subject->thread->process, subject->thread->audience, events);
}

/* Ends the thread's gap once the ring is half empty, so that overload gives few, long gaps. */
VERIFIED_ONCE int close_gap(__u32 slot)
{
    struct subject subject;
    struct gap_record record = {};

    if (!subject_at(&subject, slot))
        return false;
    void *ring = ring_of(subject.process);

    if (!ring || ring_backlog(ring) > 4ull * share_at(subject.thread->share)->ring_eighth)
        return false;
    fill_header(&record.header, &subject, RECORD_GAP);
    record.header.audience = listeners(subject.process, subject.thread->audience);
    record.start_ns = subject.thread->gap_start_ns;
    record.end_ns = bpf_ktime_get_ns();
    record.count = subject.thread->gap_count;
    if (bpf_ringbuf_output(ring, &record, sizeof(record), BPF_RB_NO_WAKEUP))
        return false;
    subject.thread->gap_count = 0;
    return true;
}

static __always_inline bool past_gap(struct subject *subject)
{
    return !subject->thread->gap_count || close_gap(subject->slot);
}

/* Room for an event, to be submitted with `flags`; or NULL. The size must be a constant. */
static __always_inline void *reserve_event(struct subject *subject, const __u64 size, __u64 *flags)
{
    void *ring = ring_of(subject->process);

    if (!ring || !past_gap(subject) ||
        !(*flags = admission(ring, subject->process->shard, size, PRIORITY_EVENT)))
        return NULL;
    return bpf_ringbuf_reserve(ring, size, 0);
}
