/* Describing a call in a record: its offsets, its sizes and its paths. */
#pragma once

#include "call_entry.bpf.h"

/* Whether another thread has closed or replaced the descriptor that the call began with. */
static __always_inline bool descriptor_moved(const struct call *call, const __u32 index, __u32 fd)
{
    return call->shared_table && call->target[index].file &&
           current_file(fd) != call->target[index].file;
}

/*
 * Where a transfer began. Threads that share a descriptor queue for its position inside the call,
 * so the position at exit is nearly always right and the one at entry often wrong.
 */
static __always_inline __s64 offset_at_exit(struct call *call, const __u32 index, bool positional,
                                            __s64 ret)
{
    struct call_target *target = &call->target[index];

    if (ret <= 0 || (positional && !call->appends) || (call->flags & EVENT_FILE_UNCERTAIN))
        return target->position;
    __s64 offset = (positional ? size_of(target->file) : READ(file, target->file, f_pos)) - ret;

    if (offset != target->position)
        call->flags |= EVENT_OFFSET_UNCERTAIN;
    return offset < 0 ? target->position : offset;
}

static __always_inline __s64 transfer_offset(struct call *call,
                                             const volatile struct call_spec *spec, __s64 ret)
{
    if (descriptor_moved(call, 0, call->args[1]))
        call->flags |= EVENT_FILE_UNCERTAIN;
    return offset_at_exit(call, 0, spec->target[0].offset && (__s64)call->args[4] != -1, ret);
}

static __always_inline void fill_call_record(struct call_record *record, struct subject *subject,
                                             __s64 ret, __u64 end_ns)
{
    struct call *call = &subject->thread->call;

    __builtin_memset(record, 0, sizeof(*record));
    fill_header(&record->header, subject, RECORD_CALL);
    record->header.nr = call->nr;
    record->start_ns = call->start_ns;
    record->end_ns = end_ns;
    record->ret = ret;
    record->storage_bytes = -1;
    __builtin_memcpy(record->args, &call->args[1], sizeof(record->args));
}

#define IOVEC_BATCH 32

VERIFIED_ONCE int add_iovec_batch(__u32 owner, __u32 first, __u32 count)
{
    struct scratch *scratch = scratch_of(owner);

    for (__u32 i = 0; scratch && i < IOVEC_BATCH && first + i < count; i++)
        scratch->size += scratch->iovecs[(first + i) % UIO_MAXIOV][1];
    return 0;
}

/* Leaves the total of a user's iovec array in scratch->size. */
VERIFIED_ONCE int sum_iovecs(__u32 owner, __u64 address, __u64 count)
{
    struct scratch *scratch = scratch_of(owner);

    if (!scratch)
        return 0;
    scratch->size = 0;
    if (count > UIO_MAXIOV || bpf_probe_read_user(scratch->iovecs, count * 16, (void *)address))
        return 0;
    for (__u32 first = 0; first < UIO_MAXIOV && first < count; first += IOVEC_BATCH)
        add_iovec_batch(owner, first, count);
    return 0;
}

enum outcome { OUTCOME_RECORD, OUTCOME_NO_FILE, OUTCOME_LOST, OUTCOME_NEEDS_FILES };

/* Describes one target of the call in its record. */
VERIFIED_ONCE int describe_target(__u32 slot, __u32 index, __s64 ret)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return OUTCOME_LOST;
    struct call *call = &subject.thread->call;
    struct scratch *scratch = scratch_of(subject.thread->scratch);

    if (!scratch)
        return OUTCOME_LOST;
    const volatile struct call_spec *call_spec = spec_of(call->nr);
    const volatile struct target_spec *spec = index ? &call_spec->target[1] : &call_spec->target[0];
    struct target_record *record = index ? &scratch->call.target[1] : &scratch->call.target[0];
    __u64 file_id = index ? call->target[1].file_id : call->target[0].file_id;
    __u64 typed = argument(call, spec->path);
    bool from_cwd = typed && (!spec->fd || (int)argument(call, spec->fd) == AT_FDCWD);
    bool is_bad_if_empty = spec->path && (ret == -ENOENT || ret == -EFAULT);

    if (!from_cwd) {
        char first = 0;

        if (typed && bpf_probe_read_user(&first, 1, (void *)typed))
            return ret == -EFAULT ? OUTCOME_NO_FILE : OUTCOME_LOST;
        if (!first && file_id == UNANNOUNCED)
            return OUTCOME_LOST;
        if (!first && is_bad_if_empty)
            return OUTCOME_NO_FILE;
        if (first != '/' || call->in_root) {
            record->file_id = file_id;
            if (!first) /* the descriptor itself */
                return is_wanted(&subject, file_id) || (file_id && call_spec->kind == CALL_CHDIR)
                           ? OUTCOME_RECORD
                           : OUTCOME_NO_FILE;
            if (file_id == NOT_A_FILE)
                return OUTCOME_NO_FILE;
        }
    }
    if (!append_path_argument(&subject, scratch, typed,
                              index ? call->target[1].file : call->target[0].file, &record->path))
        return ret == -EFAULT ? OUTCOME_NO_FILE : OUTCOME_LOST;
    if (record->path.typed == 1 && is_bad_if_empty) {
        take_back_path(scratch, &record->path);
        return OUTCOME_NO_FILE;
    }
    if (from_cwd && record->path.from_cwd)
        record->file_id = subject.process->cwd_id;
    return OUTCOME_RECORD;
}

static __always_inline __s64 copy_offset(struct call *call, const volatile struct call_spec *spec,
                                         const __u32 index, __s64 ret)
{
    __u64 pointer = argument(call, spec->target[index].offset);
    __s64 offset = 0;

    if (!call->target[index].file_id)
        return 0;
    if (!pointer)
        return offset_at_exit(call, index, false, ret);
    bpf_probe_read_user(&offset, sizeof(offset), (void *)pointer);
    return ret > 0 ? offset - ret : offset;
}

static __always_inline void begin_call_record(struct subject *subject, struct scratch *scratch,
                                              __s64 ret, __u64 end_ns)
{
    fill_call_record(&scratch->call, subject, ret, end_ns);
    scratch->size = sizeof(scratch->call);
}

/* Puts openat2's flags and mode where openat has them. */
static __always_inline void read_open_how(struct call *call)
{
    bpf_probe_read_user(&call->args[3], 3 * sizeof(__u64), (void *)call->args[3]);
    call->in_root = call->args[5] & RESOLVE_IN_ROOT;
}

/* Builds the record in the scratch buffer. */
VERIFIED_ONCE int describe_call(__u32 slot, __s64 ret, __u64 end_ns)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return OUTCOME_LOST;
    struct call *call = &subject.thread->call;
    const volatile struct call_spec *spec = spec_of(call->nr);
    struct scratch *scratch = scratch_of(subject.thread->scratch);
    __u64 count = argument(call, spec->count);
    __u32 kind = spec->kind;

    if (!scratch)
        return OUTCOME_LOST;
    struct call_record *record = &scratch->call;

    if (kind == CALL_OPEN_HOW)
        read_open_how(call);
    if (spec->iovec) {
        sum_iovecs(subject.thread->scratch, call->args[2], call->args[3]);
        count = scratch->size;
    }
    begin_call_record(&subject, scratch, ret, end_ns);
    record->count = count;
    record->storage_bytes = storage_bytes_of(call);

    switch (kind) {
    case CALL_CLONE3:
        bpf_probe_read_user(&record->args[0], sizeof(__u64), (void *)call->args[1]);
        return record->args[0] & CLONE_THREAD ? OUTCOME_NO_FILE : OUTCOME_RECORD;
    case CALL_FORK:
    case CALL_CLONE:
    case CALL_SYNC:
        return OUTCOME_RECORD;
    case CALL_CLOSE:
    case CALL_MSYNC:
        record->target[0].file_id = call->target[0].file_id;
        return call->target[0].file_id == UNANNOUNCED ? OUTCOME_LOST : OUTCOME_RECORD;
    case CALL_READ:
    case CALL_WRITE:
        record->target[0].offset = transfer_offset(call, spec, ret);
        break;
    default:
        if (descriptor_moved(call, 0, argument(call, spec->target[0].fd)) ||
            descriptor_moved(call, 1, argument(call, spec->target[1].fd)))
            call->flags |= EVENT_FILE_UNCERTAIN;
    }
    return OUTCOME_NEEDS_FILES;
}

/* The new working directory, as a second target with a new id. Its name is the first's. */
VERIFIED_ONCE int describe_new_cwd(__u32 owner)
{
    struct fs_struct *fs = READ(task_struct, current_task(), fs);
    struct scratch *scratch = scratch_of(owner);

    if (!scratch)
        return 0;
    scratch->call.target[1].file_id = new_file_id(scratch, owner);
    append_walk(scratch, owner, (__u64)READ(fs_struct, fs, pwd.dentry),
                (__u64)READ(fs_struct, fs, pwd.mnt), &scratch->call.target[1].path);
    return 0;
}

VERIFIED_ONCE int describe_files(__u32 slot, __s64 ret)
{
    struct thread_entry *thread = thread_at(slot);
    struct scratch *scratch = thread ? scratch_of(thread->scratch) : NULL;

    if (!thread || !scratch)
        return OUTCOME_LOST;
    struct call *call = &thread->call;
    const volatile struct call_spec *spec = spec_of(call->nr);

    if (spec->kind == CALL_COPY && scratch->call.header.kind == RECORD_CALL) {
        scratch->call.target[0].offset = copy_offset(call, spec, 0, ret);
        scratch->call.target[1].offset = copy_offset(call, spec, 1, ret);
    }
    int first = describe_target(slot, 0, ret);
    int second = spec->target[1].fd || spec->target[1].path ? describe_target(slot, 1, ret)
                                                            : OUTCOME_NO_FILE;

    if (first == OUTCOME_LOST || second == OUTCOME_LOST)
        return OUTCOME_LOST;
    if (spec->kind == CALL_CHDIR && ret == 0)
        describe_new_cwd(thread->scratch);
    if (spec->text)
        scratch->call.text_size = append_user_string(scratch, argument(call, spec->text));
    return first == OUTCOME_RECORD ? first : second;
}
