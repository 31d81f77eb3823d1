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

/* The file in a registered slot, or 0. */
VERIFIED_ONCE int find_registered_file(__u32 slot, __u32 index, __u64 ring, __u32 file_slot)
{
    struct thread_entry *thread = thread_at(slot);
    struct io_ring_ctx___flat *flat = (void *)ring;
    __u64 file = 0;

    if (!thread)
        return 0;
    if (bpf_core_field_exists(flat->nr_user_files)) {
        if (file_slot < BPF_CORE_READ(flat, nr_user_files))
            file = read_pointer((__u64)BPF_CORE_READ(flat, file_table.files) +
                                file_slot * sizeof(__u64));
    } else if (file_slot < BPF_CORE_READ((struct io_ring_ctx *)ring, file_table.data.nr)) {
        __u64 nodes = (__u64)BPF_CORE_READ((struct io_ring_ctx *)ring, file_table.data.nodes);
        struct io_rsrc_node *node = (void *)read_pointer(nodes + file_slot * sizeof(__u64));

        file = BPF_CORE_READ(node, file_ptr);
    }
    (index ? &thread->call.target[1] : &thread->call.target[0])->file = file;
    opaque(thread); /* back through memory, as a number that may be masked */
    thread->call.target[0].file &= ~FILE_POINTER_FLAGS;
    thread->call.target[1].file &= ~FILE_POINTER_FLAGS;
    return 0;
}

/* Reads the entry that the kernel has just taken from the submission queue. */
VERIFIED_ONCE int load_sqe(__u32 slot, __u64 address)
{
    struct io_kiocb *request = (struct io_kiocb *)address;
    struct io_ring_ctx *ring = BPF_CORE_READ(request, ctx);
    __u32 *indirection = BPF_CORE_READ(ring, sq_array);
    __u32 index = (BPF_CORE_READ(ring, cached_sq_head) - 1) & (BPF_CORE_READ(ring, sq_entries) - 1);
    struct thread_entry *thread = thread_at(slot);
    struct user_sqe sqe;

    if (indirection)
        bpf_probe_read_kernel(&index, sizeof(index), indirection + index);
    __u64 size = BPF_CORE_READ(ring, flags) & IORING_SETUP_SQE128 ? 128 : 64;

    bpf_probe_read_kernel(&sqe, sizeof(sqe), (char *)BPF_CORE_READ(ring, sq_sqes) + index * size);
    const volatile struct operation_spec *operation = operation_of(VIA_URING, sqe.opcode);

    if (!thread || !operation || sqe.opcode != BPF_CORE_READ(request, opcode) ||
        sqe.user_data != BPF_CORE_READ(request, cqe.user_data))
        return false;
    struct async_request *ours = &thread->request;
    __u32 kind = spec_of(operation->nr)->kind;
    bool by_slot = kind == CALL_CLOSE && sqe.other_fd;

    ours->tag = (struct request_tag){
        .token = address, .user_data = sqe.user_data, .via = VIA_URING, .opcode = sqe.opcode};
    ours->fields[FIELD_FD] = by_slot ? sqe.other_fd - 1 : (__u32)sqe.fd;
    ours->fields[FIELD_OFF] = sqe.off;
    ours->fields[FIELD_ADDR] = sqe.addr;
    ours->fields[FIELD_LEN] = kind == CALL_PREFETCH && sqe.addr ? sqe.addr : sqe.len;
    ours->fields[FIELD_FLAGS] = sqe.op_flags;
    ours->fields[FIELD_OTHER_FD] = sqe.other_fd;
    ours->fields[FIELD_ADDR3] = sqe.addr3;
    load_request(thread, operation);
    bool registered = by_slot || (sqe.flags & IOSQE_FIXED_FILE);

    ours->registered[0] =
        kind == CALL_COPY ? (sqe.op_flags & SPLICE_F_FD_IN_FIXED) != 0 : registered;
    ours->registered[1] = registered;
    if (spec_of(operation->nr)->traits & TRAIT_OPENS) {
        ours->tag.file_slot = sqe.other_fd;
        /* No hook will say which file it opened. */
        if (sqe.flags & IOSQE_CQE_SKIP_SUCCESS)
            lose_a_name(thread->process);
    } else if (registered && kind != CALL_COPY) {
        ours->tag.file_slot = ours->fields[FIELD_FD] + 1;
        ours->tag.deferred = (sqe.flags & (IOSQE_IO_DRAIN | IOSQE_ASYNC)) ||
                             BPF_CORE_READ(ring, submit_state.link.head);
    }
    return true;
}

static __always_inline void find_request_file(struct subject *subject, __u64 ring,
                                              const __u32 index)
{
    struct call *call = &subject->thread->call;
    __u32 fd_argument = spec_of(call->nr)->target[index].fd;
    int fd = argument(call, fd_argument);

    if (!fd_argument || fd < 0)
        return;
    if (subject->thread->request.registered[index])
        find_registered_file(subject->slot, index, ring, fd);
    else
        call->target[index].file = current_file(fd);
    if (call->target[index].file)
        identify_file(subject->slot, index, fd, LOOKUP_KNOWN);
}

/* Both hooks get the request as a plain number. */
static __always_inline int handle_uring_submit(struct io_kiocb *request)
{
    __u64 ids = current_ids();
    struct subject subject = {.process = current_process(ids >> 32)};

    if (!subject.process || !audience_of(subject.process, LAYER_IO_URING))
        return 0;
    if (!operation_of(VIA_URING, BPF_CORE_READ(request, opcode)))
        return 0;
    if (!take_subject(&subject, ids))
        return 0;
    struct call *call = &subject.thread->call;

    begin_hook(&subject, SCRATCH_SUBMIT, audience_of(subject.process, LAYER_IO_URING));
    if (call->state != STATE_IDLE || !load_sqe(subject.slot, (__u64)request)) {
        count_loss(&subject, 1, bpf_ktime_get_ns());
        lose_a_name(subject.process->serial);
        return 0;
    }
    __u64 ring = (__u64)BPF_CORE_READ(request, ctx);

    find_request_file(&subject, ring, 0);
    find_request_file(&subject, ring, 1);
    if (spec_of(call->nr)->target[0].path)
        note_cwd(call);
    describe_request(subject.slot);
    int outcome = describe_files(subject.slot, 0);

    if (outcome == OUTCOME_NO_FILE && subject.thread->request.tag.deferred)
        outcome = OUTCOME_RECORD;
    return submit_request(subject.slot, outcome);
}

/* Leaves in the thread's call the file that the request used or has opened. Returns its slot + 1.
 */
static __always_inline __u32 find_completed_file(struct subject *subject, struct io_kiocb *request,
                                                 __u32 nr, int result)
{
    struct call_target *target = &subject->thread->call.target[0];
    __u32 kind = spec_of(nr)->kind;
    bool opens = spec_of(nr)->traits & TRAIT_OPENS;
    __u32 file_slot =
        opens && result >= 0 ? BPF_CORE_READ((struct io_open *)request, file_slot) : 0;

    *target = (struct call_target){};
    if (opens || kind == CALL_CLOSE)
        descriptors_changed(subject->process);
    if (file_slot == IORING_FILE_INDEX_ALLOC)
        file_slot = result + 1;
    if (file_slot)
        find_registered_file(subject->slot, 0, (__u64)BPF_CORE_READ(request, ctx), file_slot - 1);
    else if (opens && result >= 0)
        target->file = current_file(result);
    else if (kind != CALL_COPY)
        target->file = (__u64)BPF_CORE_READ(request, file);
    if (target->file)
        identify_file(subject->slot, 0, result, opens ? LOOKUP_NAMELESS : LOOKUP_KNOWN);
    return file_slot;
}

static __always_inline int handle_uring_complete(struct io_kiocb *request)
{
    __u64 ids = current_ids(), flags = 0;
    struct subject subject = {.process = current_process(ids >> 32)};

    /* Whatever the layers are now: a recording that is stopping lets its requests finish. */
    if (!subject.process || !unpaused(subject.process, subject.process->admitted))
        return 0;
    __u8 opcode = BPF_CORE_READ(request, opcode);
    const volatile struct operation_spec *operation = operation_of(VIA_URING, opcode);

    if (!request || !operation || (!find_subject(&subject, ids) && !begin_subject(&subject)))
        return 0;
    int result = BPF_CORE_READ(request, cqe.res);
    struct call *call = &subject.thread->call;
    bool opens = spec_of(operation->nr)->traits & TRAIT_OPENS;
    __u32 file_slot = 0;
    __u64 file_id = NOT_A_FILE;
    bool had_file = false;

    if (call->state == STATE_IDLE) {
        begin_hook(&subject, SCRATCH_COMPLETE,
                   unpaused(subject.process, subject.process->admitted));
        file_slot = find_completed_file(&subject, request, operation->nr, result);
        file_id = call->target[0].file_id;
        had_file = call->target[0].file;
        /* Sockets and muted files, unless the submission could not know that. */
        if (had_file && !is_wanted(&subject, file_id) && !opens &&
            !(BPF_CORE_READ_BITFIELD_PROBED(request, flags) & IOSQE_FIXED_FILE))
            return 0;
    }
    struct completion_record *record = begin_completion(subject.process, &flags);

    if ((!record || !had_file) && result >= 0 && opens)
        lose_a_name(subject.process->serial);
    if (!record)
        return 0;
    record->tag.token = (__u64)request;
    record->tag.user_data = BPF_CORE_READ(request, cqe.user_data);
    record->tag.via = VIA_URING;
    record->tag.opcode = opcode;
    record->tag.file_slot = file_slot;
    record->ret = result;
    record->file_id = file_id;
    record->had_file = had_file;
    bpf_ringbuf_submit(record, flags);
    return 0;
}
