/* libdftracer's probe. Its record is the program's own memory: copied here, checked later. */
#pragma once

#include "bpf/core/call_entry.bpf.h"

#include <dftracer/probe.h>

/* A read of user memory costs more than its bytes, so most records are taken in one. */
struct probe_prefix {
    struct dftracer_probe_record head;
    __u64 rest[17];
};

_Static_assert(sizeof(struct probe_prefix) == 168, "it fills one size of reservation");

/* A reservation's size must be a constant, and a uprobe is preemptible, so cannot use scratch. */
static __always_inline bool copy_region(struct subject *subject, void *ring, __u64 address,
                                        const struct probe_prefix *prefix, bool has_prefix,
                                        __u64 size, const __u64 capacity)
{
    __u64 flags = admission(ring, subject->process->shard, capacity, PRIORITY_EVENT);
    struct region_record *record =
        flags ? bpf_ringbuf_reserve(ring, sizeof(*record) + capacity, 0) : NULL;

    if (!record)
        return false;
    fill_header(&record->header, subject,
                prefix->head.kind == DFTRACER_PROBE_STDIO ? RECORD_STDIO : RECORD_REGION);
    record->file_id = subject->thread->stream_id;
    record->size = size;
    opaque(size);
    if (capacity <= sizeof(*prefix) && has_prefix) {
        __builtin_memcpy(__builtin_assume_aligned(record + 1, 8), prefix, capacity);
    } else if (size > capacity || bpf_probe_read_user(record + 1, size, (void *)address)) {
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
        return false;
    }
    /* Its thread may be waiting for an answer in the region ring. */
    if (capacity < sizeof(*prefix) &&
        ((struct probe_prefix *)(record + 1))->head.kind == DFTRACER_PROBE_RING)
        flags = BPF_RB_FORCE_WAKEUP;
    bpf_ringbuf_submit(record, flags);
    return true;
}

/* A flag, since Linux 6.1's verifier loses track of a pointer that may be null. */
static __always_inline bool submit_region(struct subject *subject, __u64 address,
                                          const struct probe_prefix *prefix, bool has_prefix,
                                          __u64 size)
{
    void *ring = ring_of(subject->process);

    /* Even a discarded reservation takes room in the ring, which other processes share. */
    if (size < sizeof(struct dftracer_probe_record) || size > DFTRACER_PROBE_MAX_SIZE)
        return false;
    if (!ring || !past_gap(subject))
        return false;
    if (size <= 72)
        return copy_region(subject, ring, address, prefix, has_prefix, size, 72);
    if (size <= sizeof(*prefix))
        return copy_region(subject, ring, address, prefix, has_prefix, size, sizeof(*prefix));
    if (size <= 488)
        return copy_region(subject, ring, address, prefix, false, size, 488);
    if (size <= 2048)
        return copy_region(subject, ring, address, prefix, false, size, 2048);
    if (size <= 12288)
        return copy_region(subject, ring, address, prefix, false, size, 12288);
    return copy_region(subject, ring, address, prefix, false, size, DFTRACER_PROBE_MAX_SIZE);
}

/* Only looks up: libc has by now made some syscall on the stream, which announced its file. */
VERIFIED_ONCE __u64 file_of_stream(__u32 share, __u32 fd)
{
    struct file_key key = {.address = current_file(fd), .share = share};

    if (!key.address || !is_storage(key.address))
        return NOT_A_FILE;
    struct file_identity identity = identity_of(key.address);
    struct file_identity *known = bpf_map_lookup_elem(&files, &key);

    return known && same_file(known, &identity) ? known->id : UNANNOUNCED;
}

/* Whether a record is worth sending: a stdio call is if its stream is a wanted file, or none. */
static __always_inline bool note_stream(struct subject *subject,
                                        const struct dftracer_probe_record *head)
{
    struct thread_entry *thread = subject->thread;
    bool is_stdio = head->kind == DFTRACER_PROBE_STDIO;

    thread->stream_id = NOT_A_FILE;
    thread->audience = is_stdio ? audience_of(subject->process, LAYER_STDIO)
                                : audience_of(subject->process, LAYER_REGIONS);
    if (!is_stdio || !thread->audience || !head->level)
        return thread->audience;
    thread->stream_id = head->flags & DFTRACER_PROBE_CLOSED
                            ? thread->last_closed_id
                            : file_of_stream(thread->share, head->level - 1);
    return is_wanted(subject, thread->stream_id);
}

static __always_inline bool takes_probes(const struct process_entry *process)
{
    return audience_of(process, LAYER_REGIONS) | audience_of(process, LAYER_STDIO);
}

/* The record that a syscall hands us, or 0. */
static __always_inline __u64 offered_region(struct pt_regs *regs, int nr)
{
    __u64 args[7];

    if (nr != NR_FUTEX)
        return 0;
    read_arguments(regs, args);
    return (__u32)args[2] == FUTEX_WAKE_PRIVATE && (__u32)args[3] == DFTRACER_PROBE_WAKE ? args[1]
                                                                                         : 0;
}

VERIFIED_ONCE int take_region(__u32 slot, __u64 address)
{
    struct subject subject;
    struct probe_prefix prefix;
    struct dftracer_probe_record *head = &prefix.head;

    if (!subject_at(&subject, slot))
        return 0;
    /* A short record may lie at the very end of a mapping. */
    bool has_prefix = bpf_probe_read_user(&prefix, sizeof(prefix), (void *)address) == 0;

    if (has_prefix || bpf_probe_read_user(head, sizeof(*head), (void *)address) == 0) {
        __u64 *last = subject.thread->last_region;

        /* Two overlays of one file are two attachments to one probe. */
        if (last[0] == head->sequence && last[1] == head->start_ns && last[2] == head->end_ns &&
            head->end_ns)
            return 0;
        last[0] = head->sequence;
        last[1] = head->start_ns;
        last[2] = head->end_ns;
        if (!note_stream(&subject, head) ||
            submit_region(&subject, address, &prefix, has_prefix, head->size))
            return 0;
    }
    /* An announcement is no event. */
    if (head->kind != DFTRACER_PROBE_RING)
        count_loss(&subject, 1, bpf_ktime_get_ns());
    return 0;
}

static __always_inline bool makes_region_ring(struct pt_regs *regs, int nr)
{
    __u64 args[7];

    if (nr != NR_MMAP)
        return false;
    read_arguments(regs, args);
    return args[2] == DFTRACER_RING_BYTES;
}

VERIFIED_ONCE int announce_region_ring(__u32 serial)
{
    struct process_entry *process = process_at(serial);
    void *ring = process ? ring_of(process) : NULL;

    if (!process || !ring)
        return 0;
    struct region_record record = {.header = {.process = serial,
                                              .audience = audience_of(process, LAYER_REGIONS),
                                              .kind = RECORD_REGION}};

    if (record.header.audience && admission(ring, process->shard, sizeof(record), PRIORITY_EVENT))
        bpf_ringbuf_output(ring, &record, sizeof(record), BPF_RB_FORCE_WAKEUP);
    return 0;
}

/* For what neither a region ring nor a syscall brings. */
SEC("uprobe")
int on_region(struct pt_regs *regs)
{
    __u64 ids = current_ids();
    struct subject subject = {.process = current_process(ids >> 32)};

    if (subject.process && takes_probes(subject.process) && take_subject(&subject, ids))
        take_region(subject.slot, FIRST_ARGUMENT(regs));
    return 0;
}
