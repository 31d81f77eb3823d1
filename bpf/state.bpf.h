/*
 * Which processes and threads are recorded. Their entries sit in arrays that the daemon maps, so
 * it sees losses, exits and calls in flight without asking. An index by pid says which of its
 * candidate slots an id has taken: an unrecorded process is turned away by reading one byte.
 */
#pragma once

#include "access.bpf.h"
#include "records.h"

#define SLOT_CANDIDATES 32
#define SLOT_STRIDE 4099 /* pids come in runs, so a neighbouring slot is likely taken too */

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
enum { PROCESS_CLAIMS = 0, THREAD_CLAIMS = PROCESS_SLOTS, ENROLMENT_CLAIMS = 2 * PROCESS_SLOTS };

static __always_inline __u32 slot_of(__u32 id, __u32 candidate)
{
    return (id + (candidate - 1) * SLOT_STRIDE) & (PROCESS_SLOTS - 1);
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

/* What it is being recorded for. A recording stops for all its processes at one instant. */
static __always_inline __u32 layers_of(const struct process_entry *process)
{
    return recording_at(process->recording)->serial == process->recording ? process->layers : 0;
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

static __always_inline void release_slot(__u32 table, __u32 slot)
{
    __u32 key = table + slot;

    bpf_map_delete_elem(&claims, &key);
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

/* Gives the current thread a fresh entry, and returns its slot or THREAD_SLOTS. */
VERIFIED_ONCE int begin_thread(__u32 serial)
{
    __u32 tid = current_ids();
    struct process_entry *process = process_at(serial);
    struct index_entry *index = index_of(tid);

    if (!process || !index)
        return THREAD_SLOTS;
    __u32 candidate = index->thread[tid & 3] ?: claim_slot(THREAD_CLAIMS, tid);
    __u32 slot = slot_of(tid, candidate);
    struct thread_entry *thread = thread_at(slot);

    if (!candidate || !thread)
        return THREAD_SLOTS;
    __builtin_memset(thread, 0, sizeof(*thread));
    thread->host_tid = tid;
    thread->tid = id_at_level(current_task(), process->pid_level);
    thread->daemon_tid = id_at_level(current_task(), shared.daemon_pid_level);
    order_stores();
    thread->process = serial;
    index->thread[tid & 3] = candidate;
    return slot;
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
    release_slot(THREAD_CLAIMS, slot);
}

/* What most functions work on. */
struct subject {
    struct process_entry *process;
    struct thread_entry *thread;
    __u32 slot;
};

/* Finds the thread's entry, if it has one for this recording. */
static __always_inline bool find_subject(struct subject *subject, __u32 tid)
{
    subject->slot = find_thread(tid);
    subject->thread = thread_at(subject->slot);
    return subject->thread && subject->thread->process == subject->process->serial;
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

/* From here on no hook finds the process. Its slot stays taken until the daemon releases it. */
static __always_inline void unlist_process(struct process_entry *process)
{
    __u32 tgid = process->host_pid;
    struct index_entry *index = index_of(tgid);

    if (index && index->process[tgid & 3] &&
        slot_of(tgid, index->process[tgid & 3]) == PROCESS_SLOT(process->serial))
        index->process[tgid & 3] = 0;
}

static __always_inline void end_process(struct process_entry *process, enum process_fate fate)
{
    unlist_process(process);
    process->end_ns = bpf_ktime_get_ns();
    order_stores();
    process->fate = fate;
}

static __always_inline __u64 birth_of(struct task_struct *task)
{
    return BPF_CORE_READ(task, group_leader, start_time);
}

#define EXEC_ID(self_exec_id) ((__u32)(self_exec_id) & (EXEC_UNSEEN >> 1))

/* The task's entry. One that an earlier holder of its pid has left behind is ended. */
static __always_inline struct process_entry *process_of(struct task_struct *task)
{
    struct process_entry *process = find_process(BPF_CORE_READ(task, tgid));

    if (!process || process->birth_ns == birth_of(task))
        return process;
    end_process(process, FATE_VANISHED);
    return NULL;
}

static __always_inline int add_process(struct task_struct *task, __u32 recording_serial,
                                       __u32 parent_serial, __u8 layers, bool admitted)
{
    struct recording_entry *recording = recording_at(recording_serial);
    __u32 tgid = BPF_CORE_READ(task, tgid);
    struct index_entry *index = index_of(tgid);

    if (!index || recording->serial != recording_serial)
        return -EINVAL;
    if (process_of(task))
        return -EBUSY;
    __u32 candidate =
        recording->processes < recording->max_processes ? claim_slot(PROCESS_CLAIMS, tgid) : 0;
    __u32 slot = slot_of(tgid, candidate);
    struct process_entry *process = process_at(slot);

    if (!candidate || !process) {
        __sync_fetch_and_add(&recording->refused, 1);
        return -ENOSPC;
    }
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    __u32 uses = process->serial / PROCESS_SLOTS % 0xffff + 1; /* keeps serials positive ints */
    __u32 level = shared.daemon_pid_level + recording->pid_depth;
    __u32 shard = shared.next_shard++ % settings.shard_count;

    __builtin_memset(process, 0, sizeof(*process));
    process->serial = uses * PROCESS_SLOTS + slot;
    process->recording = recording_serial;
    process->layers = layers;
    process->shard = shard;
    process->admitted = admitted;
    process->birth_ns = birth_of(task);
    /* Only a child that has yet to run cannot be in the middle of an exec. */
    process->exec_id =
        parent_serial && admitted ? EXEC_ID(BPF_CORE_READ(task, self_exec_id)) : EXEC_UNSEEN;
    process->start_ns = bpf_ktime_get_ns();
    process->parent = parent_serial;
    process->was_running = !admitted;
    process->pid_level = level;
    process->pid = id_at_level(leader, level);
    process->ppid = id_at_level(BPF_CORE_READ(task, real_parent, group_leader), level);
    process->daemon_pid = id_at_level(leader, shared.daemon_pid_level);
    process->host_pid = tgid;
    process->ns_pid = id_at_level(leader, BPF_CORE_READ(leader, thread_pid, level));
    BPF_CORE_READ_STR_INTO(&process->comm, leader, comm);
    __sync_fetch_and_add(&recording->processes, 1);
    order_stores();
    opaque(slot);
    shared.slot_owner[PROCESS_SLOT(slot)] = shard + 1;
    index->process[tgid & 3] = candidate;
    return process->serial;
}

/* Enters a process in a recording. Returns its serial, or a negative errno. */
static __always_inline int enrol(struct task_struct *task, __u32 recording, __u32 parent,
                                 __u8 layers, bool admitted)
{
    __u32 tgid = BPF_CORE_READ(task, tgid);

    /* A hook and the daemon's scan may come upon one process at once. */
    if (!claim(ENROLMENT_CLAIMS + tgid))
        return -EBUSY;
    int result = add_process(task, recording, parent, layers, admitted);

    release_slot(ENROLMENT_CLAIMS, tgid);
    return result;
}

static __always_inline void descriptors_changed(struct process_entry *process)
{
    __sync_fetch_and_add(&process->file_epoch, 1);
}
