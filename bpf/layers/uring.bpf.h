/*
 * io_uring, from Linux 6.0. Both hooks run in the submitting process: an SQPOLL thread and the
 * ring's workers are threads of it.
 */
#pragma once

#include "async.bpf.h"

#define IORING_SETUP_SQE128 (1 << 10)
#define IOSQE_FIXED_FILE 1
#define IOSQE_IO_DRAIN 2
#define IOSQE_ASYNC 16
#define IOSQE_CQE_SKIP_SUCCESS 64
#define SPLICE_F_FD_IN_FIXED (1u << 31)
#define IORING_FILE_INDEX_ALLOC (~0u)
#define FILE_POINTER_FLAGS 7ull

/* The request as the program wrote it. Unlike what the kernel makes of it, this never changes. */
struct user_sqe {
    __u8 opcode, flags;
    __u16 priority;
    __s32 fd;
    __u64 off, addr;
    __u32 len, op_flags;
    __u64 user_data;
    __u16 buffer_index, personality;
    __u32 other_fd; /* for open and close, a registered slot + 1 */
    __u64 addr3;
};

_Static_assert(sizeof(struct user_sqe) <= FETCHED_BYTES, "it is copied there");

/* The hook on submissions gets a pointer with a type, which even the portable variant can follow.
 */
#ifdef VARIANT_MODERN
#define typed_request(pointer) CAST(io_kiocb, pointer)
#else
#define typed_request(pointer) ((struct io_kiocb *)(pointer))
#endif

/* The file in a registered slot of the request's ring, or 0. */
VERIFIED_ONCE int find_registered_file(__u32 slot, __u32 index, __u64 request, __u32 file_slot)
{
    struct thread_entry *thread = thread_at(slot);
    struct io_ring_ctx *ring = READ(io_kiocb, request, ctx);
    struct io_ring_ctx___flat *flat = (void *)ring;
    __u64 file = 0;

    if (!thread)
        return 0;
    if (bpf_core_field_exists(flat->nr_user_files)) {
        if (file_slot < BPF_CORE_READ(flat, nr_user_files))
            file = read_pointer((__u64)BPF_CORE_READ(flat, file_table.files) +
                                file_slot * sizeof(__u64));
    } else if (file_slot < FOLLOW(ring, file_table.data.nr)) {
        __u64 nodes = (__u64)FOLLOW(ring, file_table.data.nodes);

        file = READ(io_rsrc_node, read_pointer(nodes + file_slot * sizeof(__u64)), file_ptr);
    }
    (index ? &thread->call.target[1] : &thread->call.target[0])->file = file;
    opaque(thread); /* back through memory, as a number that may be masked */
    thread->call.target[0].file &= ~FILE_POINTER_FLAGS;
    thread->call.target[1].file &= ~FILE_POINTER_FLAGS;
    return 0;
}

/* Copies the entry that the kernel has just taken from the submission queue, if that is it. */
static __always_inline bool fetch_sqe(struct async_request *ours, struct io_kiocb *request,
                                      struct user_sqe *sqe)
{
    struct io_ring_ctx *ring = request->ctx;
    __u64 index = (ring->cached_sq_head - 1) & (ring->sq_entries - 1);

    ours->tag = (struct request_tag){.token = (__u64)request,
                                     .user_data = request->cqe.user_data,
                                     .via = VIA_URING,
                                     .opcode = request->opcode};
    ours->fields[FIELD_ADDR] = (__u64)ring->sq_sqes;
    ours->fields[FIELD_ADDR3] = (__u64)ring->sq_array;
    ours->fields[FIELD_FLAGS] = (__u64)ring->submit_state.link.head;
    opaque(ours); /* back through memory, as numbers that may be added to */
    ours->tag.deferred = !!ours->fields[FIELD_FLAGS];
    if (ours->fields[FIELD_ADDR3])
        index = (__u32)READ(upid, ours->fields[FIELD_ADDR3] + index * sizeof(__u32), nr);
    index *= ring->flags & IORING_SETUP_SQE128 ? 128 : 64;
    bpf_probe_read_kernel(sqe, sizeof(*sqe), (void *)(ours->fields[FIELD_ADDR] + index));
    return sqe->opcode == ours->tag.opcode && sqe->user_data == ours->tag.user_data;
}

static __always_inline void load_sqe(struct thread_entry *thread, const struct user_sqe *sqe,
                                     const volatile struct operation_spec *operation)
{
    struct async_request *ours = &thread->request;
    __u32 kind = spec_of(operation->nr)->kind;
    bool is_linked = ours->tag.deferred, by_slot = kind == CALL_CLOSE && sqe->other_fd;

    ours->tag.deferred = false;
    ours->fields[FIELD_FD] = by_slot ? sqe->other_fd - 1 : (__u32)sqe->fd;
    ours->fields[FIELD_OFF] = sqe->off;
    ours->fields[FIELD_ADDR] = sqe->addr;
    ours->fields[FIELD_LEN] = kind == CALL_PREFETCH && sqe->addr ? sqe->addr : sqe->len;
    ours->fields[FIELD_FLAGS] = sqe->op_flags;
    ours->fields[FIELD_OTHER_FD] = sqe->other_fd;
    ours->fields[FIELD_ADDR3] = sqe->addr3;
    load_request(thread, operation);
    bool registered = by_slot || (sqe->flags & IOSQE_FIXED_FILE);

    ours->registered[0] =
        kind == CALL_COPY ? (sqe->op_flags & SPLICE_F_FD_IN_FIXED) != 0 : registered;
    ours->registered[1] = registered;
    if (spec_of(operation->nr)->traits & TRAIT_OPENS) {
        ours->tag.file_slot = sqe->other_fd;
        /* No hook will say which file it opened. */
        if (sqe->flags & IOSQE_CQE_SKIP_SUCCESS)
            lose_a_name(thread->process);
    } else if (registered && kind != CALL_COPY) {
        ours->tag.file_slot = ours->fields[FIELD_FD] + 1;
        ours->tag.deferred = is_linked || (sqe->flags & (IOSQE_IO_DRAIN | IOSQE_ASYNC));
    }
}

/* `hint` says where the thread's cache has the file, if it does. */
static __always_inline void name_request_file(struct subject *subject, struct scratch *scratch,
                                              const __u32 index, __u32 hint)
{
    __u64 file = subject->thread->call.target[index].file;

    if (file)
        name_target(subject, index, hint, FETCH(file, file, &scratch->fetched));
}

static __always_inline void find_request_file(struct subject *subject, struct scratch *scratch,
                                              const __u32 index)
{
    struct call *call = &subject->thread->call;
    __u32 fd_argument = spec_of(call->nr)->target[index].fd;
    int fd = argument(call, fd_argument);

    if (!fd_argument || fd < 0)
        return;
    if (subject->thread->request.registered[index])
        find_registered_file(subject->slot, index, subject->thread->request.tag.token, fd);
    else
        call->target[index].file = current_file(fd);
    if (!index)
        name_request_file(subject, scratch, 0, fd);
    else if (call->target[1].file)
        identify_file(subject->slot, 1, fd, LOOKUP_KNOWN);
}

/* A read or write of one buffer. Its record has a fixed size, and so needs no scratch buffer. */
static __always_inline void submit_transfer(struct subject *subject,
                                            const volatile struct call_spec *spec)
{
    struct thread_entry *thread = subject->thread;
    struct call *call = &thread->call;
    __u64 file_id = call->target[0].file_id, flags = 0;

    if (!is_wanted(subject, file_id) && !thread->request.tag.deferred)
        return;
    __s64 offset = request_offset(thread, spec, 0);
    struct submission_record *record =
        file_id == UNANNOUNCED ? NULL : reserve_event(subject, sizeof(*record), &flags);

    if (!record) {
        count_loss(subject, 1, call->start_ns);
        return;
    }
    fill_call_record(&record->call, subject, 0, call->start_ns);
    record->call.header.kind = RECORD_SUBMISSION;
    record->call.header.flags = call->flags;
    record->call.count = argument(call, spec->count);
    record->call.target[0].file_id = call->target[0].file_id;
    record->call.target[0].offset = offset;
    record->tag = thread->request.tag;
    record->tag.epoch = subject->process->completions_dropped;
    bpf_ringbuf_submit(record, flags);
}

static __always_inline int handle_uring_submit(void *pointer)
{
    __u64 ids = current_ids();
    struct subject subject = {.process = current_process(ids >> 32)};

    if (!subject.process || !audience_of(subject.process, LAYER_IO_URING))
        return 0;
    struct io_kiocb *request = typed_request(pointer);
    const volatile struct operation_spec *operation = operation_of(VIA_URING, request->opcode);
    struct scratch *scratch = scratch_of(SCRATCH_SUBMIT);

    if (!operation || !scratch || !take_subject(&subject, ids))
        return 0;
    struct user_sqe *sqe = (struct user_sqe *)scratch->fetched.bytes;
    struct call *call = &subject.thread->call;

    begin_hook(&subject, SCRATCH_SUBMIT, audience_of(subject.process, LAYER_IO_URING));
    if (call->state != STATE_IDLE || !fetch_sqe(&subject.thread->request, request, sqe)) {
        count_loss(&subject, 1, bpf_ktime_get_ns());
        lose_a_name(subject.process->serial);
        return 0;
    }
    load_sqe(subject.thread, sqe, operation);
    find_request_file(&subject, scratch, 0);
    const volatile struct call_spec *spec = spec_of(call->nr);

    if ((spec->traits & TRAIT_TRANSFERS) && !spec->iovec) {
        submit_transfer(&subject, spec);
        return 0;
    }
    find_request_file(&subject, scratch, 1);
    if (spec->target[0].path)
        note_cwd(call);
    describe_request(subject.slot);
    int outcome = describe_files(subject.slot, 0);

    if (outcome == OUTCOME_NO_FILE && subject.thread->request.tag.deferred)
        outcome = OUTCOME_RECORD;
    return submit_request(subject.slot, outcome);
}

/* A completion tells no descriptor. */
static __always_inline __u32 place_in_cache(const struct thread_entry *thread, __u64 file)
{
    __u32 place = 0;

    for (__u32 i = 1; i < CACHED_FILES; i++)
        place = thread->cache[i].file == file ? i : place;
    return place;
}

/* Leaves in the thread's call the file that the request has opened. Returns its slot + 1. */
static __always_inline __u32 find_opened_file(struct subject *subject, __u64 request, int result)
{
    struct call_target *target = &subject->thread->call.target[0];
    __u32 file_slot = BPF_CORE_READ((struct io_open *)request, file_slot);

    if (file_slot == IORING_FILE_INDEX_ALLOC)
        file_slot = result + 1;
    if (file_slot)
        find_registered_file(subject->slot, 0, request, file_slot - 1);
    else
        target->file = current_file(result);
    if (target->file)
        identify_file(subject->slot, 0, result, LOOKUP_NAMELESS);
    return file_slot;
}

/* This hook gets the request as a plain number. */
static __always_inline int handle_uring_complete(__u64 address)
{
    __u64 ids = current_ids(), flags = 0;
    struct subject subject = {.process = current_process(ids >> 32)};

    /* Whatever the layers are now: a recording that is stopping lets its requests finish. */
    if (!address || !subject.process || !unpaused(subject.process, subject.process->admitted))
        return 0;
    struct scratch *scratch = scratch_of(SCRATCH_COMPLETE);

    if (!scratch)
        return 0;
    struct io_kiocb *request = FETCH(io_kiocb, address, &scratch->fetched);
    __u8 opcode = FIELD(request, opcode);
    const volatile struct operation_spec *operation = operation_of(VIA_URING, opcode);

    if (!operation || (!find_subject(&subject, ids) && !begin_subject(&subject)))
        return 0;
    __u64 user_data = FIELD(request, cqe.user_data);
    int result = FIELD(request, cqe.res);
    struct call *call = &subject.thread->call;
    bool opens = spec_of(operation->nr)->traits & TRAIT_OPENS;
    __u32 file_slot = 0;
    __u64 file_id = NOT_A_FILE;
    bool had_file = false;

    if (call->state == STATE_IDLE) {
        __u32 kind = spec_of(operation->nr)->kind;

        begin_hook(&subject, SCRATCH_COMPLETE,
                   unpaused(subject.process, subject.process->admitted));
        call->target[0] = (struct call_target){};
        if (opens || kind == CALL_CLOSE)
            descriptors_changed(subject.process);
        if (opens && result >= 0) {
            file_slot = find_opened_file(&subject, address, result);
        } else if (!opens && kind != CALL_COPY) {
            call->target[0].file = (__u64)FIELD(request, file);
            opaque(call); /* back through memory, as a number that may be compared */
            name_request_file(&subject, scratch, 0,
                              place_in_cache(subject.thread, call->target[0].file));
        }
        file_id = call->target[0].file_id;
        had_file = call->target[0].file;
        /* Sockets and muted files, unless the submission could not know that. */
        if (had_file && !is_wanted(&subject, file_id) && !opens &&
            !(BPF_CORE_READ_BITFIELD_PROBED((struct io_kiocb *)address, flags) & IOSQE_FIXED_FILE))
            return 0;
    }
    struct completion_record *record = begin_completion(subject.process, &flags);

    if ((!record || !had_file) && result >= 0 && opens)
        lose_a_name(subject.process->serial);
    if (!record)
        return 0;
    record->tag.token = address;
    record->tag.user_data = user_data;
    record->tag.via = VIA_URING;
    record->tag.opcode = opcode;
    record->tag.file_slot = file_slot;
    record->ret = result;
    record->file_id = file_id;
    record->had_file = had_file;
    bpf_ringbuf_submit(record, flags);
    return 0;
}
