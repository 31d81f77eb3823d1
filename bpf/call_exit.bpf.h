/* A syscall ends: send the thread's call to the ring, sum it, or count it as lost. */
#pragma once

#include "call_record.bpf.h"
#include "tallies.bpf.h"

static __always_inline void finish_transfer(struct subject *subject, __s64 ret, __u64 end_ns)
{
    struct call *call = &subject->thread->call;
    __s64 offset = transfer_offset(call, spec_of(call->nr), ret);
    __s64 storage_bytes = storage_bytes_of(call);

    if (summing_of(subject->process)->below_ns &&
        tally_call(subject->slot, ret, end_ns, storage_bytes))
        return;
    __u64 flags = 0;
    struct transfer_record *record = call->target[0].file_id == UNANNOUNCED
                                         ? NULL
                                         : reserve_event(subject, sizeof(*record), &flags);

    if (!record) {
        count_loss(subject, 1, call->start_ns);
        return;
    }
    record->header =
        (struct record_header){subject->process->serial, RECORD_TRANSFER, call->flags, call->nr};
    record->tid = subject->thread->tid;
    record->fd = call->args[1];
    record->start_ns = call->start_ns;
    record->end_ns = end_ns;
    record->ret = ret;
    record->file_id = call->target[0].file_id;
    record->count = call->args[3];
    record->offset = offset;
    record->storage_bytes = storage_bytes;
    bpf_ringbuf_submit(record, flags);
}

/* Whether a call has no file but its descriptor, and no text. glibc's fstat passes an empty path.
 */
static __always_inline bool is_on_descriptor(const struct call *call,
                                             const volatile struct call_spec *spec, __s64 ret)
{
    __u64 path = argument(call, spec->target[0].path);
    char first = 0;

    if ((spec->kind != CALL_PLAIN && spec->kind != CALL_CLOSE) || spec->text ||
        spec->target[1].path || call->target[0].file_id <= UNANNOUNCED)
        return false;
    return !spec->target[0].path ||
           (ret >= 0 && !bpf_probe_read_user(&first, 1, (void *)path) && !first);
}

/* Such a call's record has a fixed size, and so needs no scratch buffer. */
static __always_inline void finish_on_descriptor(struct subject *subject, __s64 ret, __u64 end_ns)
{
    struct call *call = &subject->thread->call;
    const volatile struct call_spec *spec = spec_of(call->nr);
    __u64 flags = 0;

    if (spec->kind != CALL_CLOSE) {
        if (is_muted(call->target[0].file_id))
            return;
        if (descriptor_moved(call, 0, argument(call, spec->target[0].fd)))
            call->flags |= EVENT_FILE_UNCERTAIN;
    }
    if (summing_of(subject->process)->below_ns && tally_call(subject->slot, ret, end_ns, -1))
        return;
    struct call_record *record = reserve_event(subject, sizeof(*record), &flags);

    if (!record) {
        count_loss(subject, 1, call->start_ns);
        return;
    }
    fill_call_record(record, subject, ret, end_ns);
    record->header.flags = call->flags;
    record->target[0].file_id = call->target[0].file_id;
    bpf_ringbuf_submit(record, flags);
}

VERIFIED_ONCE int submit_call(__u32 slot, __u32 outcome, __s64 ret, __u64 end_ns)
{
    struct subject subject;

    if (outcome == OUTCOME_NO_FILE || !subject_at(&subject, slot))
        return 0;
    struct call *call = &subject.thread->call;
    struct scratch *scratch = scratch_of(subject.thread->scratch);

    /* Only this hook has a CPU's tallies to itself, and only the daemon can judge a path. */
    if (summing_of(subject.process)->below_ns && scratch && outcome == OUTCOME_RECORD &&
        subject.thread->scratch == SCRATCH_EXIT && scratch->size == sizeof(scratch->call) &&
        tally_call(slot, ret, end_ns, scratch->call.storage_bytes))
        return 0;
    if (scratch && outcome == OUTCOME_RECORD && past_gap(&subject)) {
        scratch->call.header.flags = call->flags;
        if (submit_scratch(&subject, scratch, PRIORITY_EVENT)) {
            if (spec_of(call->nr)->kind == CALL_CHDIR && ret == 0)
                subject.process->cwd_id = scratch->call.target[1].file_id;
            return 0;
        }
    }
    if (spec_of(call->nr)->kind == CALL_CHDIR && ret == 0)
        subject.process->cwd_id = UNANNOUNCED;
    /* A copy between two files is two events. */
    bool both = spec_of(call->nr)->kind == CALL_COPY && is_wanted(call->target[0].file_id) &&
                is_wanted(call->target[1].file_id);

    count_loss(&subject, both ? 2 : 1, call->start_ns);
    return 0;
}

static __always_inline void finish_other_call(__u32 slot, __s64 ret, __u64 end_ns)
{
    int outcome = describe_call(slot, ret, end_ns);

    submit_call(slot, outcome == OUTCOME_NEEDS_FILES ? describe_files(slot, ret) : outcome, ret,
                end_ns);
}

/* Records the thread's call, which a signal interrupted and which is now known not to restart. */
static __always_inline void finish_set_aside(struct subject *subject, __u32 flags)
{
    struct thread_entry *thread = subject->thread;

    thread->call.state = STATE_IDLE;
    thread->call.flags |= flags;
    thread->call.shared_table = false; /* a dying thread's table may be gone */
    thread->call.storage_bytes = -1;
    /* If the program has gone on without it, its path may be overwritten. */
    if (flags && thread->in_handler && spec_of(thread->call.nr)->target[0].path)
        count_loss(subject, 1, thread->call.start_ns);
    else
        finish_other_call(subject->slot, -EINTR, thread->interrupted_ns);
}

static __always_inline void finish_interrupted(struct subject *subject, __u32 flags)
{
    struct thread_entry *thread = subject->thread;

    if (thread->interrupted.state != STATE_IN_FLIGHT)
        return;
    thread->interrupted.state = STATE_IDLE;
    thread->call = thread->interrupted;
    finish_set_aside(subject, flags);
}
