/*
 * What io_uring and Linux AIO share. A request is described as the syscall that it stands for, at
 * submission, while its paths and vectors are still there. The daemon joins that to its completion.
 */
#pragma once

#include "bpf/core/call_record.bpf.h"

static __always_inline const volatile struct operation_spec *operation_of(__u32 via, __u64 opcode)
{
    opaque(opcode);
    if (opcode >= MAX_OPCODES)
        return NULL;
    const volatile struct operation_spec *operation = &settings.operations[via][opcode];

    return operation->recorded ? operation : NULL;
}

/* Outside a syscall of the table, the thread's `call` is free to work in. */
static __always_inline void load_request(struct thread_entry *thread,
                                         const volatile struct operation_spec *operation)
{
    struct call *call = &thread->call;

    call->nr = operation->nr;
    call->flags = call->in_root = 0;
    call->start_ns = bpf_ktime_get_ns();
    __builtin_memset(call->target, 0, sizeof(call->target));
#pragma unroll
    for (int i = 0; i < 6; i++)
        call->args[i + 1] = thread->request.fields[operation->fields[i] & 7];
}

/* The offsets are values, also for splice. Where the file decides, earlier requests may yet move
 * it. */
static __always_inline __s64 request_offset(struct thread_entry *thread,
                                            const volatile struct call_spec *spec,
                                            const __u32 index)
{
    struct call *call = &thread->call;
    __u64 file = call->target[index].file;
    __s64 offset = argument(call, spec->target[index].offset);

    if (!spec->target[index].offset || !call->target[index].file_id)
        return offset;
    bool appends =
        spec->kind == CALL_WRITE && write_appends(file, thread->request.fields[FIELD_FLAGS]);

    if (!appends && offset != -1)
        return offset;
    call->flags |= EVENT_OFFSET_UNCERTAIN;
    return appends ? size_of(file) : READ(file, file, f_pos);
}

/* Begins the record of a request whose files have been found. */
VERIFIED_ONCE int describe_request(__u32 slot)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return 0;
    struct call *call = &subject.thread->call;
    const volatile struct call_spec *spec = spec_of(call->nr);
    struct scratch *scratch = scratch_of(subject.thread->scratch);
    __u64 count = argument(call, spec->count);

    if (!scratch)
        return 0;
    if (spec->kind == CALL_OPEN_HOW)
        read_open_how(call);
    if (spec->iovec) {
        sum_iovecs(subject.thread->scratch, call->args[2], call->args[3]);
        count = scratch->size;
    }
    begin_call_record(&subject, scratch, 0, call->start_ns);
    scratch->call.header.kind = RECORD_SUBMISSION;
    scratch->call.count = count;
    scratch->call.target[0].file_id = call->target[0].file_id;
    scratch->call.target[0].offset = request_offset(subject.thread, spec, 0);
    scratch->call.target[1].offset = request_offset(subject.thread, spec, 1);
    scratch->call.header.flags = call->flags;
    scratch->submission.tag = subject.thread->request.tag;
    scratch->submission.tag.epoch = subject.process->completions_dropped;
    scratch->size = sizeof(scratch->submission);
    return 0;
}

VERIFIED_ONCE int submit_request(__u32 slot, __u32 outcome)
{
    struct subject subject;

    if (outcome == OUTCOME_NO_FILE || !subject_at(&subject, slot))
        return 0;
    struct scratch *scratch = scratch_of(subject.thread->scratch);

    if (!scratch || outcome == OUTCOME_LOST || !past_gap(&subject) ||
        !submit_scratch(subject.process, scratch, PRIORITY_EVENT))
        lose_call(&subject);
    return 0;
}

/* If there is no room, the daemon reports the request as one whose completion was never seen. */
static __always_inline struct completion_record *begin_completion(struct process_entry *process,
                                                                  __u64 *flags)
{
    void *ring = ring_of(process);
    struct completion_record *record =
        ring ? bpf_ringbuf_reserve(ring, sizeof(struct completion_record), 0) : NULL;

    if (!ring || !record) {
        __sync_fetch_and_add(&process->completions_dropped, 1);
        return NULL;
    }
    *flags = admission(ring, process->shard, sizeof(*record), PRIORITY_NAME);
    __builtin_memset(record, 0, sizeof(*record));
    record->header.process = process->serial;
    record->header.kind = RECORD_COMPLETION;
    record->tag.epoch = process->completions_dropped;
    record->end_ns = bpf_ktime_get_ns();
    return record;
}
