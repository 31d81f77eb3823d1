/*
 * Which processes and threads are captured. Their entries sit in arrays that the daemon maps, so
 * it sees losses, exits and calls in flight without asking. An index by pid says which of its
 * candidate slots an id has taken: an unrecorded process is turned away by reading one byte.
 */
#pragma once

#include "access.bpf.h"
#include "bpf/tables.h"

#define SLOT_CANDIDATES 32

const volatile struct load_settings settings SEC(".rodata.settings") = {};
struct shared_state shared SEC(".data.shared") = {};

/* Four ids to an entry, since array entries take 8 bytes anyway. 0 means no slot. */
struct index_entry {
    __u8 process[4];
    __u8 thread[4];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PID_MAX_LIMIT / 4);
    __type(key, __u32);
    __type(value, struct index_entry);
} pid_index SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, PROCESS_SLOTS);
    __type(key, __u32);
    __type(value, struct process_entry);
} processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, THREAD_SLOTS);
    __type(key, __u32);
    __type(value, struct thread_entry);
} threads SEC(".maps");

/* A key per taken slot. Inserting one is the compare-and-swap that older kernels lack. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, PROCESS_SLOTS + THREAD_SLOTS + 4096);
    __type(key, __u32);
    __type(value, __u8);
} claims SEC(".maps");

_Static_assert(PROCESS_SLOTS == THREAD_SLOTS, "one slot function serves both tables");
enum { PROCESS_CLAIMS = 0, THREAD_CLAIMS = PROCESS_SLOTS, PID_CLAIMS = 2 * PROCESS_SLOTS };

static __always_inline __u32 slot_of(__u32 id, __u32 candidate)
{
    /* Nearly always so, and the CPU then loads the entry without waiting for the index. */
    if (candidate == 1)
        return id & (PROCESS_SLOTS - 1);
    __u32 stride = id * settings.slot_key >> 16 | 1;

    return (id + (candidate - 1) * stride) & (PROCESS_SLOTS - 1);
}

static __always_inline struct index_entry *index_of(__u32 id)
{
    __u32 key = id / 4;

    return bpf_map_lookup_elem(&pid_index, &key);
}

static __always_inline struct process_entry *process_at(__u32 serial)
{
    __u32 slot = PROCESS_SLOT(serial);

    return bpf_map_lookup_elem(&processes, &slot);
}

static __always_inline struct thread_entry *thread_at(__u32 slot)
{
    return bpf_map_lookup_elem(&threads, &slot);
}

static __always_inline struct recording_entry *recording_at(__u32 serial)
{
    return &shared.recordings[RECORDING_SLOT(serial)];
}

static __always_inline struct process_entry *find_process(__u32 tgid)
{
    struct index_entry *index = index_of(tgid);
    __u32 candidate = index ? index->process[tgid & 3] : 0;

    return candidate ? process_at(slot_of(tgid, candidate)) : NULL;
}

static __always_inline struct share_entry *share_at(__u64 share)
{
    opaque(share);
    return &shared.shares[share & SHARES_MAX];
}

_Static_assert((SHARES_MAX & (SHARES_MAX + 1)) == 0, "it serves as a mask");

static __always_inline bool has_room(__u32 share, const enum table table)
{
    return share_at(share)->used[table] < share_at(share)->allowed[table];
}

static __always_inline void count_entries(__u32 share, const enum table table, int change)
{
    __sync_fetch_and_add(&share_at(share)->used[table], change);
}

/* A place that the verifier knows to be one. */
static __always_inline __u64 bounded(__u64 place)
{
    opaque(place);
    return place < PLACES ? place : 0;
}

#define foreach_place(place, audience)             \
    for (__u32 place = 0; place < PLACES; place++) \
        if ((audience) >> place & 1)

static __always_inline __u32 unpaused(const struct process_entry *process, __u32 audience)
{
    return audience & ~AUDIENCE_OF_FLAGS(process->paused.any);
}

/* The recordings that want this layer of the process now. */
static __always_inline __u32 audience_of(const struct process_entry *process,
                                         const enum layer_id layer)
{
    return unpaused(process, process->audiences[layer]);
}

/* The slot, or THREAD_SLOTS, which no lookup finds. */
static __always_inline __u32 find_thread(__u32 tid)
{
    struct index_entry *index = index_of(tid);
    __u32 candidate = index ? index->thread[tid & 3] : 0;

    return candidate ? slot_of(tid, candidate) : THREAD_SLOTS;
}

static __always_inline bool claim(__u32 key)
{
    __u8 taken = 1;

    return bpf_map_update_elem(&claims, &key, &taken, BPF_NOEXIST) == 0;
}

/* The candidate that `id` got, or 0. */
VERIFIED_ONCE int claim_slot(__u32 table, __u32 id)
{
    for (__u32 candidate = 1; candidate <= SLOT_CANDIDATES; candidate++)
        if (claim(table + slot_of(id, candidate)))
            return candidate;
    return 0;
}

/* Returns whether it was taken. */
static __always_inline bool release_slot(__u32 table, __u32 slot)
{
    __u32 key = table + slot;

    return (int)bpf_map_delete_elem(&claims, &key) == 0;
}

/* The daemon, on another CPU, sees every store before this ahead of any after it. */
static __always_inline void order_stores(void)
{
    asm volatile("" ::: "memory"); /* x86 needs no more */
#if defined(__TARGET_ARCH_arm64) && defined(VARIANT_MODERN)
    __u64 word = 0;

    /* An atomic that returns a value is a full barrier. */
    asm volatile("" ::"r"(&word), "r"(__sync_lock_test_and_set(&word, 1)) : "memory");
#elif defined(__TARGET_ARCH_arm64)
    /* Linux 5.10 refuses that instruction. A lock that is released and taken again does as well. */
    __u32 nobody = ~bpf_get_smp_processor_id();

    bpf_map_delete_elem(&claims, &nobody);
    bpf_map_delete_elem(&claims, &nobody);
#endif
}

static __always_inline void descriptors_changed(struct process_entry *process)
{
    __sync_fetch_and_add(&process->file_epoch, 1);
}
