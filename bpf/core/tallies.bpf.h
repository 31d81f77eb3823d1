/* Summing calls where they are made, so that most of them never reach a ring. */
#pragma once

#include "bpf/buckets.h"
#include "call_entry.bpf.h"

/* A part for each CPU, so that adding needs no lock. The daemon sets the size. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1 << TALLY_BITS);
    __type(key, __u32);
    __type(value, struct tally);
} tallies SEC(".maps");

static __always_inline struct tally *tally_at(__u32 place)
{
    return bpf_map_lookup_elem(&tallies, &place);
}

/* A new tally costs more than a call sent whole, and many files are closed after a few calls. */
#define YOUNG_CALLS 8

static __always_inline void note_young_file(struct thread_entry *thread)
{
    thread->young_id = thread->call.target[0].file_id;
    thread->young_calls = 0;
}

static __always_inline bool may_tally(struct thread_entry *thread)
{
    if (!thread->may_sum)
        return false;
    if (thread->young_id != thread->call.target[0].file_id)
        return true;
    if (++thread->young_calls == YOUNG_CALLS)
        thread->young_id = NOT_A_FILE;
    return false;
}

static __always_inline bool takes_call(__u32 recording, __u64 nr, __u64 ns)
{
    const struct kernel_summing *summing = &recording_at(recording)->summing;

    opaque(nr);
    return ns < summing->below_ns && (summing->calls[nr % MAX_SYSCALLS / 8] >> nr % 8 & 1);
}

/* A call is summed here only if all its recordings would sum it. */
VERIFIED_ONCE int all_take_call(__u32 slot, __u64 ns)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return false;
    foreach_place (place, subject.thread->audience)
        if (!takes_call(subject.process->places[place].recording, subject.thread->call.nr, ns))
            return false;
    return true;
}

/* From the call's start until the first of its recordings' intervals ends, in a tally's units. */
VERIFIED_ONCE int time_left_in_intervals(__u32 slot)
{
    struct subject subject;
    __u64 least = (1ull << (31 + TALLY_TIME_SHIFT)) - 1;

    if (!subject_at(&subject, slot))
        return 0;
    foreach_place (place, subject.thread->audience) {
        const struct kernel_summing *summing =
            &recording_at(subject.process->places[place].recording)->summing;
        __u64 left =
            summing->interval_ns -
            (subject.thread->call.start_ns + summing->wall_offset_ns) % summing->interval_ns;

        least = left < least ? left : least;
    }
    return least >> TALLY_TIME_SHIFT;
}

/*
 * Sends a tally to its process's ring, and empties it. The daemon, reading the table meanwhile,
 * sees `use` change before anything else does, and only once the record is on its way.
 */
VERIFIED_ONCE int retire_tally(__u32 place, __u32 next_process)
{
    struct tally *tally = tally_at(place);
    __u32 shard = tally ? tally->shard : 0;
    void *ring = bpf_map_lookup_elem(&rings, &shard);

    if (!tally || !ring)
        return false;
    __u64 flags = admission(ring, shard, sizeof(*tally), PRIORITY_EVENT);
    struct tally *record = flags ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : NULL;

    if (!record)
        return false;
    *record = *tally;
    record->keeps_place = tally->header.process == next_process;
    order_stores();
    __sync_fetch_and_add(&tally->use, 1);
    order_stores();
    tally->sums = (struct call_sums){.least_ns = ~0ull, .least_bytes = ~0ull};
    bpf_ringbuf_submit(record, flags);
    return true;
}

/* The daemon watches a place from the first record that it gets of it, even an empty one. */
static __always_inline bool claim_place(struct tally *tally, __u32 place,
                                        const struct process_entry *process)
{
    __u64 holder = PROCESS_SLOT(tally->header.process);
    struct process_entry *entry = process_at(holder);

    opaque(holder);
    /* The daemon has read all of a process that it has released, whose ring may be gone. */
    if (!entry || entry->serial != tally->header.process ||
        !shared.slot_owner[PROCESS_SLOT(holder)]) {
        tally->header.process = 0;
        tally->sums = (struct call_sums){};
    }
    if (tally->header.process && !retire_tally(place, process->serial))
        return false;
    if (tally->header.process == process->serial)
        return true;
    tally->header = (struct record_header){.process = process->serial, .kind = RECORD_TALLY};
    tally->place = place;
    tally->shard = process->shard;
    if (retire_tally(place, process->serial))
        return true;
    tally->header.process = 0;
    return false;
}

static __always_inline void add_to_range(__u64 *least, __u64 *most, __u64 value)
{
    if (value < *least)
        *least = value;
    if (value > *most)
        *most = value;
}

VERIFIED_ONCE int buckets_of(__u64 ns, __u64 bytes)
{
    return latency_bucket(ns) << 4 | size_bucket(bytes);
}

/* `outcome` has the call's error, and above that its buckets. */
static __always_inline bool counts_call(const struct tally *tally,
                                        const struct thread_entry *thread, __u32 outcome)
{
    return tally->file_id == thread->call.target[0].file_id &&
           tally->header.process == thread->process && tally->header.nr == thread->call.nr &&
           ((__u32)tally->buckets << 16 | tally->error) == outcome &&
           tally->changes == thread->changes && tally->header.audience == thread->audience;
}

/* Sums the thread's call, on its one open file. Returns false if it must be sent whole. */
VERIFIED_ONCE int tally_call(__u32 slot, __s64 ret, __u64 end_ns, __s64 storage_bytes)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return false;
    __u32 sole = subject.thread->sole_recording;
    const struct call *call = &subject.thread->call;
    __u64 nr = call->nr, file_id = call->target[0].file_id, ns = end_ns - call->start_ns;
    __u32 error = ret < 0 ? -ret : 0, serial = subject.process->serial;

    if (file_id <= UNANNOUNCED || (call->flags & ~EVENT_OFFSET_UNCERTAIN) ||
        !(sole ? takes_call(sole, nr, ns) : all_take_call(slot, ns)))
        return false;
    __u64 moved = ret > 0 && (spec_of(nr)->traits & TRAIT_TRANSFERS) ? ret : 0;
    __u32 outcome = (__u8)buckets_of(ns, moved) << 16 | (__u16)error;
    __u64 mixed = (file_id + (nr << 54) + ((__u64)outcome << 30)) * 0x9e3779b97f4a7c15ull + serial;
    __u32 pair = bpf_get_smp_processor_id() << TALLY_BITS |
                 (mixed * 0x9e3779b97f4a7c15ull >> (64 - TALLY_BITS) & ~1u);
    struct tally *tally = tally_at(pair), *other = tally_at(pair + 1);

    if (!tally || !other || !past_gap(&subject))
        return false;
    /* Either of two places will do, so that two busy tallies never keep displacing each other. */
    bool is_other =
        counts_call(other, subject.thread, outcome) ||
        (!counts_call(tally, subject.thread, outcome) && other->first_ns < tally->first_ns);

    tally = is_other ? other : tally;
    if (!counts_call(tally, subject.thread, outcome) ||
        (call->start_ns - tally->interval_start_ns) >> TALLY_TIME_SHIFT >= tally->interval_length) {
        if (!claim_place(tally, pair + is_other, subject.process))
            return false;
        tally->header.nr = nr;
        tally->file_id = file_id;
        tally->error = outcome;
        tally->buckets = outcome >> 16;
        tally->first_ns = end_ns;
        tally->storage_is_known = storage_bytes >= 0;
        tally->header.audience = subject.thread->audience;
        tally->changes = subject.thread->changes;
        tally->interval_start_ns = call->start_ns;
        tally->interval_length = time_left_in_intervals(slot);
    }
    struct call_sums *sums = &tally->sums;
    __u64 bytes = ret < 0 ? 0 : ret;

    sums->ns += ns;
    sums->bytes += bytes;
    sums->storage_bytes += storage_bytes > 0 ? storage_bytes : 0;
    add_to_range(&sums->least_ns, &sums->most_ns, ns);
    add_to_range(&sums->least_bytes, &sums->most_bytes, bytes);
    order_stores(); /* the count comes last: the daemon reads it first */
    sums->calls++;
    return true;
}
