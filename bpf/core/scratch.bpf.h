/* Building a record of varying size: user strings, and paths walked from dentries. */
#pragma once

#include "submit.bpf.h"

/* One buffer per program and CPU: a program never interrupts itself, but others may preempt it. */
enum scratch_owner {
    SCRATCH_ENTER,
    SCRATCH_EXIT,
    SCRATCH_EXEC,
    SCRATCH_DEATH,
    SCRATCH_SUBMIT,
    SCRATCH_COMPLETE,
    SCRATCH_FAULT,
    SCRATCH_OWNERS
};

#define APPEND_LIMIT 16383 /* the last place where a string may begin */
#define COMPONENT_MAX 1024
#define SHORT_NAME 24
#define WALK_BATCH 16
#define WALK_BATCHES 160 /* enough for WALKED_PATH_MAX bytes of one-letter names, and mounts */

enum walk_state { WALK_GOING, WALK_DONE, WALK_TRUNCATED };

struct walk {
    __u64 dentry;
    __u64 mount; /* a struct vfsmount, as is root_mount */
    __u64 root_dentry;
    __u64 root_mount;
    __u32 start;
    __u32 depth_in_mount;
    __u32 left_first_mount;
};

struct environment_scan {
    __u64 at, end;
    __u32 within_string;
    __u32 source[JOB_FACTS]; /* the best variable so far */
};

struct scratch {
    __u64 files_announced;
    __u64 other_task; /* whose root the walks end at, or 0 for the current one */
    struct walk walk;
    struct environment_scan scan;
    __u64 size;
    union {
        struct call_record call;
        struct submission_record submission;
        struct file_record file;
        struct identity_record identity;
        char bytes[APPEND_LIMIT + 1 + TYPED_PATH_MAX];
        __u64 iovecs[UIO_MAXIOV][2];
    };
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_OWNERS);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

/* Every hook begins so, before it makes a record. */
static __always_inline void begin_hook(struct subject *subject, enum scratch_owner owner,
                                       __u32 audience)
{
    subject->thread->scratch = owner;
    subject->thread->audience = audience;
}

static __always_inline struct scratch *scratch_of(__u32 owner)
{
    return bpf_map_lookup_elem(&scratches, &owner);
}

static __always_inline char *scratch_end(struct scratch *scratch)
{
    __u64 size = scratch->size;

    opaque(size);
    return scratch->bytes + (size & APPEND_LIMIT);
}

/* Takes a helper's result, and returns the bytes appended: 0 if the string was unreadable. */
static __always_inline __u32 appended(struct scratch *scratch, long size)
{
    if (size <= 0)
        return 0;
    scratch->size += size;
    return size;
}

static __always_inline __u32 append_user_string(struct scratch *scratch, __u64 address)
{
    return appended(scratch,
                    bpf_probe_read_user_str(scratch_end(scratch), TYPED_PATH_MAX, (void *)address));
}

static __always_inline __u32 append_kernel_string(struct scratch *scratch, const void *string,
                                                  __u32 limit)
{
    return appended(scratch, bpf_probe_read_kernel_str(scratch_end(scratch), limit, string));
}

/* Most names are short, and then a few direct loads cost less than a helper. */
static __always_inline __u32 append_name(struct scratch *scratch, __u64 dentry)
{
    const void *name = READ(dentry, dentry, d_name.name);
#ifdef VARIANT_MODERN
    __u64 length = READ(dentry, dentry, d_name.len), *end = (__u64 *)scratch_end(scratch);

    if (length && length < SHORT_NAME) {
        *end = (__u64)name;
        opaque(end); /* back through memory, as a number that may be added to */
        __u64 address = *end;

#pragma unroll
        for (int word = 0; word < SHORT_NAME / 8; word++)
            end[word] = read_pointer(address + word * 8);
        opaque(length);
        /* Not so if it is being renamed. */
        if (!((char *)end)[length & 31])
            return appended(scratch, length + 1);
    }
#endif
    return append_kernel_string(scratch, name, COMPONENT_MAX);
}

/* Climbs one dentry or one mount, up to the process's root. */
VERIFIED_ONCE int walk_step(__u32 owner)
{
    struct scratch *scratch = scratch_of(owner);

    if (!scratch)
        return WALK_TRUNCATED;
    struct walk *walk = &scratch->walk;
    __u64 dentry = walk->dentry;

    if (dentry == walk->root_dentry && walk->mount == walk->root_mount)
        return WALK_DONE;
    if (dentry == (__u64)READ(vfsmount, walk->mount, mnt_root)) {
        __u64 mount = walk->mount - FIELD_OFFSET(mount, mnt);
        __u64 parent = (__u64)READ(mount, mount, mnt_parent);

        if (parent == mount)
            return WALK_DONE;
        walk->dentry = (__u64)READ(mount, mount, mnt_mountpoint);
        walk->mount = parent;
        opaque(walk); /* back through memory, as a number that may be added to */
        walk->mount += FIELD_OFFSET(mount, mnt);
        walk->left_first_mount = true;
        return WALK_GOING;
    }
    __u64 parent = (__u64)READ(dentry, dentry, d_parent);

    if (parent == dentry || scratch->size - walk->start > WALKED_PATH_MAX)
        return WALK_TRUNCATED;
    __u32 size = append_name(scratch, dentry);

    walk->depth_in_mount += !walk->left_first_mount;
    walk->dentry = parent;
    return size && size < COMPONENT_MAX ? WALK_GOING : WALK_TRUNCATED;
}

/* Two short loops load much faster than one long one. */
VERIFIED_ONCE int walk_batch(__u32 owner)
{
    int state = WALK_GOING;

    for (int step = 0; step < WALK_BATCH && state == WALK_GOING; step++)
        state = walk_step(owner);
    return state;
}

VERIFIED_ONCE int walk_to_root(__u32 owner)
{
    struct scratch *scratch = scratch_of(owner);
    int state = WALK_GOING;

    if (!scratch)
        return WALK_TRUNCATED;
    struct fs_struct *fs = scratch->other_task ? READ(task_struct, scratch->other_task, fs)
                                               : READ(task_struct, current_task(), fs);

    scratch->walk.root_dentry = (__u64)READ(fs_struct, fs, root.dentry);
    scratch->walk.root_mount = (__u64)READ(fs_struct, fs, root.mnt);
    for (int batch = 0; batch < WALK_BATCHES && state == WALK_GOING; batch++)
        state = walk_batch(owner);
    return state;
}

static __always_inline void append_walk(struct scratch *scratch, __u32 owner, __u64 dentry,
                                        __u64 mount, struct path_bytes *path)
{
    scratch->walk = (struct walk){.dentry = dentry, .mount = mount, .start = scratch->size};
    path->truncated = walk_to_root(owner) != WALK_DONE;
    path->walked = scratch->size - scratch->walk.start;
}

static __always_inline bool submit_scratch(struct process_entry *process, struct scratch *scratch,
                                           enum priority priority)
{
    void *ring = ring_of(process);

    if (!ring)
        return false;
    __u64 flags = admission(ring, process->shard, scratch->size, priority);

    /* Or the sums in `flags` come after the check, and Linux 6.12's verifier forgets the bound. */
    opaque(flags);
    __u64 size = *(volatile __u64 *)&scratch->size;

    if (!flags || size > sizeof(scratch->bytes))
        return false;
    return bpf_ringbuf_output(ring, scratch->bytes, size, flags) == 0;
}
