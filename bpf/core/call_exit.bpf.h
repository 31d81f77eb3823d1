/* A syscall ends: send the thread's call to the ring, sum it, or count it as lost. */
#pragma once

#include "call_record.bpf.h"
#include "tallies.bpf.h"

static __always_inline void finish_transfer(struct subject *subject, __s64 ret, __u64 end_ns)
{
    struct call *call = &subject->thread->call;
    __s64 offset = transfer_offset(call, spec_of(call->nr), ret);
    __s64 storage_bytes = storage_bytes_of(call);

    if (may_tally(subject->thread) && tally_call(subject->slot, ret, end_ns, storage_bytes))
        return;
    __u64 flags = 0;
    struct transfer_record *record = call->target[0].file_id == UNANNOUNCED
                                         ? NULL
                                         : reserve_event(subject, sizeof(*record), &flags);

    if (!record) {
        count_loss(subject, 1, call->start_ns);
        return;
    }
    fill_header(&record->header, subject, RECORD_TRANSFER);
    record->header.flags = call->flags;
    record->header.nr = call->nr;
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

/* Whether such a call is to be sent, and has not been summed. */
static __always_inline bool conclude_on_descriptor(struct subject *subject, __s64 ret, __u64 end_ns)
{
    struct call *call = &subject->thread->call;
    const volatile struct call_spec *spec = spec_of(call->nr);

    if (spec->kind != CALL_CLOSE) {
        if (is_muted(subject, call->target[0].file_id))
            return false;
        if (descriptor_moved(call, 0, argument(call, spec->target[0].fd)))
            call->flags |= EVENT_FILE_UNCERTAIN;
    }
    return !may_tally(subject->thread) || !tally_call(subject->slot, ret, end_ns, -1);
}

static __always_inline bool has_opened(const struct call *call,
                                       const volatile struct call_spec *spec, __s64 ret)
{
    return (spec->traits & TRAIT_OPENS) && ret >= 0 && !(call->flags & EVENT_RESULT_UNCERTAIN);
}

/* Gives the file a new id, which then stands for its path. Returns whether to send the call. */
static __always_inline bool conclude_open(struct subject *subject, __u32 fd)
{
    struct call *call = &subject->thread->call;
    struct call_target *target = &call->target[0];

    if (spec_of(call->nr)->kind == CALL_OPEN_HOW)
        read_open_how(call);
    descriptors_changed(subject->process);
    call->target[1] = *target;
    target->file = current_file(fd);
    target->file_id = UNANNOUNCED;
    if (target->file) /* unless another thread has closed it already */
        identify_file(subject->slot, 0, fd, LOOKUP_JUST_OPENED);
    if (target->file_id == NOT_A_FILE)
        return false;
    note_young_file(subject->thread);
    return true;
}

/* Its record has a fixed size, and so needs no scratch buffer. */
static __always_inline void submit_on_descriptor(struct subject *subject, __s64 ret, __u64 end_ns)
{
    struct call *call = &subject->thread->call;
    __u64 flags = 0;
    struct call_record *record = call->target[0].file_id == UNANNOUNCED
                                     ? NULL
                                     : reserve_event(subject, sizeof(*record), &flags);

    if (!record) {
        count_loss(subject, 1, call->start_ns);
        return;
    }
    fill_call_record(record, subject, ret, end_ns);
    record->header.flags = call->flags;
    record->target[0].file_id = call->target[0].file_id;
    bpf_ringbuf_submit(record, flags);
}

VERIFIED_ONCE int submit_call(__u32 slot, __u32 outcome, __s64 ret)
{
    struct subject subject;

    if (outcome == OUTCOME_NO_FILE || !subject_at(&subject, slot))
        return 0;
    struct call *call = &subject.thread->call;
    struct scratch *scratch = scratch_of(subject.thread->scratch);

    if (scratch && outcome == OUTCOME_RECORD && past_gap(&subject)) {
        scratch->call.header.flags = call->flags;
        if (submit_scratch(subject.process, scratch, PRIORITY_EVENT)) {
            if (spec_of(call->nr)->kind == CALL_CHDIR && ret == 0)
                subject.process->cwd_id = scratch->call.target[1].file_id;
            return 0;
        }
    }
    if (spec_of(call->nr)->kind == CALL_CHDIR && ret == 0)
        subject.process->cwd_id = UNANNOUNCED;
    /* A copy between two files is two events. */
    bool both = spec_of(call->nr)->kind == CALL_COPY &&
                is_wanted(&subject, call->target[0].file_id) &&
                is_wanted(&subject, call->target[1].file_id);

    count_loss(&subject, both ? 2 : 1, call->start_ns);
    return 0;
}

static __always_inline int describe_other_call(__u32 slot, __s64 ret, __u64 end_ns)
{
    int outcome = describe_call(slot, ret, end_ns);

    return outcome == OUTCOME_NEEDS_FILES ? describe_files(slot, ret) : outcome;
}

/* Unless its record has a path, which only the daemon can judge. */
static __always_inline bool tally_described_call(struct subject *subject, __s64 ret, __u64 end_ns)
{
    const struct scratch *scratch = scratch_of(SCRATCH_EXIT);

    return scratch && scratch->size == sizeof(scratch->call) && may_tally(subject->thread) &&
           tally_call(subject->slot, ret, end_ns, scratch->call.storage_bytes);
}

/* For the hook on a call's exit, which alone has a CPU's tallies to itself. */
static __always_inline void finish_call(struct subject *subject, __s64 ret, __u64 end_ns)
{
    const struct call *call = &subject->thread->call;
    const volatile struct call_spec *spec = spec_of(call->nr);

    if ((spec->traits & TRAIT_TRANSFERS) && !spec->iovec) {
        finish_transfer(subject, ret, end_ns);
    } else if (has_opened(call, spec, ret) || is_on_descriptor(call, spec, ret)) {
        if (spec->traits & TRAIT_OPENS ? conclude_open(subject, ret)
                                       : conclude_on_descriptor(subject, ret, end_ns))
            submit_on_descriptor(subject, ret, end_ns);
    } else {
        int outcome = describe_other_call(subject->slot, ret, end_ns);

        if (outcome != OUTCOME_RECORD || !tally_described_call(subject, ret, end_ns))
            submit_call(subject->slot, outcome, ret);
    }
}
