/* A syscall begins: note its arguments and its files, while its descriptors still name them. */
#pragma once

#include "files.bpf.h"
#include "mappings.bpf.h"

static __always_inline const volatile struct call_spec *spec_of(__u32 nr)
{
    return &settings.calls[nr % MAX_SYSCALLS];
}

static __always_inline __u64 argument(const struct call *call, __u32 number)
{
    return call->args[number & 7];
}

static __always_inline bool is_wanted(struct subject *subject, __u64 file_id)
{
    return file_id != NOT_A_FILE && !is_muted(subject, file_id);
}

/* Finds or makes the thread's entry. With no room for one, whatever it is doing is lost. */
static __always_inline bool take_subject(struct subject *subject, __u32 tid)
{
    if (find_subject(subject, tid) || begin_subject(subject))
        return true;
    add_loss(subject->process->serial, 0, 1);
    lose_a_name(subject->process->serial);
    return false;
}

/* Counts the thread's call as lost, and with it any name that it gave. */
static __always_inline void lose_call(struct subject *subject)
{
    struct call *call = &subject->thread->call;

    count_loss(subject, 1, call->start_ns);
    if (spec_of(call->nr)->traits & TRAIT_OPENS)
        lose_a_name(subject->process->serial);
    if (spec_of(call->nr)->kind == CALL_CHDIR)
        subject->process->cwd_id = UNANNOUNCED;
}

static __always_inline __s64 size_of(__u64 file)
{
    return READ(inode, READ(file, file, f_inode), i_size);
}

static __always_inline void note_cwd(struct call *call)
{
    call->cwd_dentry = (__u64)OWN_PART(fs, pwd.dentry);
    call->cwd_mount = (__u64)OWN_PART(fs, pwd.mnt);
}

/* msync names memory. Where its mapping cannot be found, it is recorded without a file. */
static __always_inline bool begin_msync(struct subject *subject)
{
    struct call *call = &subject->thread->call;
    struct vm_area_struct *area = find_area(call->args[1]);

    if (!area)
        return true;
    call->target[0].file = (__u64)BPF_CORE_READ(area, vm_file);
    if (call->target[0].file)
        identify_file(subject->slot, 0, 0, LOOKUP_KNOWN);
    return is_wanted(subject, call->target[0].file_id);
}

/* Linux appends even for pwrite. */
static __always_inline bool flags_append(__u32 file_flags, __u64 rw_flags)
{
    return (rw_flags & RWF_APPEND) || (!(rw_flags & RWF_NOAPPEND) && (file_flags & O_APPEND));
}

static __always_inline bool write_appends(__u64 file, __u64 rw_flags)
{
    return flags_append(READ(file, file, f_flags), rw_flags);
}

/* Whether a read or write is worth recording. Notes where it should begin. */
static __always_inline bool begin_transfer(struct subject *subject,
                                           const volatile struct call_spec *spec)
{
    struct call *call = &subject->thread->call;
    struct call_target *target = &call->target[0];
    struct file *file = fetch_target(subject->thread, 0, call->args[1]);

    if (!file)
        return false;
    if (spec->kind == CALL_WRITE &&
        flags_append(FIELD(file, f_flags), argument(call, spec->rw_flags))) {
        call->appends = true;
        target->position = size_of(target->file);
    } else if (spec->target[0].offset && (__s64)call->args[4] != -1) {
        target->position = call->args[4];
    } else {
        target->position = FIELD(file, f_pos);
    }
    return is_wanted(subject, name_target(subject, 0, call->args[1], file));
}

static __always_inline bool begin_target(struct subject *subject,
                                         const volatile struct call_spec *spec, const __u32 index)
{
    struct call *call = &subject->thread->call;
    __u32 fd_argument = spec->target[index].fd;
    int fd = argument(call, fd_argument);
    struct file *file = fd_argument && fd >= 0 ? fetch_target(subject->thread, index, fd) : NULL;

    if (!file)
        return false;
    __s64 position = spec->kind == CALL_COPY ? FIELD(file, f_pos) : 0;
    __u64 file_id = name_target(subject, index, fd, file);

    call->target[index].position = file_id ? position : 0;
    return is_wanted(subject, file_id);
}

/* Whether any other call is worth recording, as far as can be told before it runs. */
VERIFIED_ONCE int begin_other_call(__u32 slot)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return false;
    struct call *call = &subject.thread->call;
    const volatile struct call_spec *spec = spec_of(call->nr);

    switch (spec->kind) {
    case CALL_CLOSE_RANGE:
        return false;
    case CALL_CLONE:
        return !(call->args[1] & CLONE_THREAD);
    case CALL_FORK:
    case CALL_CLONE3:
    case CALL_SYNC:
        return true;
    case CALL_MSYNC:
        return begin_msync(&subject);
    case CALL_MMAP:
        if (call->args[4] & MAP_ANONYMOUS)
            return false;
    }
    bool wanted = begin_target(&subject, spec, 0);

    wanted |= begin_target(&subject, spec, 1);
    if (spec->target[0].path || spec->kind == CALL_OPEN) {
        note_cwd(call); /* now, since the call may be a chdir */
        return true;
    }
    if (spec->kind == CALL_CHDIR)
        return true; /* even if muted: it gives relative paths their start */
    if (spec->kind == CALL_CLOSE)
        subject.thread->last_closed_id = call->target[0].file_id;
    /* Not one that is first seen as it ends: its file is still open. */
    if (spec->kind == CALL_CLOSE && call->target[0].file_id > UNANNOUNCED &&
        subject.thread->scratch == SCRATCH_ENTER && references_to(call->target[0].file) == 1) {
        forget_file(&(struct file_key){call->target[0].file, subject.thread->share});
        call->flags |= EVENT_LAST_CLOSE;
        return true; /* even if muted: the daemon frees the name */
    }
    return wanted;
}

/* Sets up the thread's call, all but its start time. Returns whether to record it. */
static __always_inline bool begin_call(struct subject *subject, struct pt_regs *regs, __u32 nr)
{
    const volatile struct call_spec *spec = spec_of(nr);
    struct call *call = &subject->thread->call;
    bool wanted;

    call->state = STATE_SKIPPED;
    call->nr = nr;
    call->flags = 0;
    call->audience = subject->thread->audience;
    call->appends = call->shared_table = call->in_root = false;
    __builtin_memset(call->target, 0, sizeof(call->target));
    read_arguments(regs, call->args);
    if (spec->traits & TRAIT_TRANSFERS)
        wanted = begin_transfer(subject, spec);
    else
        wanted = begin_other_call(subject->slot);
    if (!wanted)
        return false;
    call->storage_bytes = spec->traits & TRAIT_FETCHES ? source_mark(call->target[0].file_id) : -1;
    return true;
}
