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
#define SHORT_NAME 32
#define WALK_BATCH 16
#define WALK_BATCHES 160 /* enough for WALKED_PATH_MAX bytes of one-letter names, and mounts */

enum walk_state { WALK_GOING, WALK_DONE, WALK_TRUNCATED };

struct walk {
    __u64 dentry;
    __u64 mount; /* a struct vfsmount, as is root_mount */
    __u64 mount_root;
    __u64 root_dentry;
    __u64 root_mount;
    __u32 start;
    __u32 depth_in_mount;
    __u32 left_first_mount;
};

/* A folder that a walk may pass. Its own walk is then the rest of that one. */
struct landmark {
    __u64 dentry;
    __u64 mount;
    __u64 passed_at; /* the record's size then, or 0 */
};

/* What is kept between the steps that announce a file. */
struct new_file {
    struct file_identity identity;
    __u64 mount;
    __u32 magic;
    __u32 is_nameless;
};

/* The type of file system that was last met. Its name takes two helper calls to read. */
struct system_type {
    __u64 address, magic;
    __u64 name[FSTYPE_MAX / 8];
};

struct environment_scan {
    __u64 at, end;
    __u32 within_string;
    __u32 source[JOB_FACTS]; /* the best variable so far */
};

struct scratch {
    __u64 files_announced;
    __u64 other_task; /* whose root the walks end at, or 0 for the current one */
    __u64 last_path_was_relative;
    struct walk walk;
    struct landmark landmark;
    struct new_file new_file;
    struct system_type system_type;
    struct fetched fetched;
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

/* Copies the first SHORT_NAME bytes of a fetched dentry's name, if that needs no helper. */
static __always_inline bool copy_short_name(struct scratch *scratch, __u64 *to, const void *name)
{
#ifdef VARIANT_MODERN
    (void)scratch;
    *to = (__u64)name;
    opaque(to); /* back through memory, as a number that may be added to */
    __u64 address = *to;

#pragma unroll
    for (int word = 0; word < SHORT_NAME / 8; word++)
        to[word] = read_pointer(address + word * 8);
#else
    /* A short name lies within its dentry. */
    __u64 at = name - scratch->fetched.address;

    opaque(at);
    if (at > FETCHED_BYTES - SHORT_NAME)
        return false;
#pragma unroll
    for (int word = 0; word < SHORT_NAME / 8; word++)
        to[word] = ((__u64 *)(scratch->fetched.bytes + at))[word];
#endif
    return true;
}

static __always_inline __u32 append_name(struct scratch *scratch, struct dentry *dentry)
{
    const void *name = FIELD(dentry, d_name.name);
    __u64 length = FIELD(dentry, d_name.len);
    char *end = scratch_end(scratch);

    if (length && length < SHORT_NAME && copy_short_name(scratch, (__u64 *)end, name)) {
        opaque(length);
        /* Not so if it is being renamed. */
        if (!end[length & (SHORT_NAME - 1)])
            return appended(scratch, length + 1);
    }
    return append_kernel_string(scratch, name, COMPONENT_MAX);
}

static __always_inline int leave_mount(struct scratch *scratch)
{
    struct walk *walk = &scratch->walk;
    __u64 address = walk->mount - FIELD_OFFSET(mount, mnt);
    struct mount *mount = FETCH(mount, address, &scratch->fetched);
    __u64 parent = (__u64)FIELD(mount, mnt_parent);

    if (parent == address)
        return WALK_DONE;
    walk->dentry = (__u64)FIELD(mount, mnt_mountpoint);
    walk->mount = parent;
    opaque(walk); /* back through memory, as a number that may be added to */
    walk->mount += FIELD_OFFSET(mount, mnt);
    walk->mount_root = (__u64)READ(vfsmount, walk->mount, mnt_root);
    walk->left_first_mount = true;
    return WALK_GOING;
}

/* Climbs one dentry or one mount, up to the process's root. */
VERIFIED_ONCE int walk_step(__u32 owner)
{
    struct scratch *scratch = scratch_of(owner);

    if (!scratch)
        return WALK_TRUNCATED;
    struct walk *walk = &scratch->walk;
    __u64 address = walk->dentry;

    if (!((address ^ scratch->landmark.dentry) | (walk->mount ^ scratch->landmark.mount)))
        scratch->landmark.passed_at = scratch->size;
    if (!((address ^ walk->root_dentry) | (walk->mount ^ walk->root_mount)))
        return WALK_DONE;
    if (address == walk->mount_root)
        return leave_mount(scratch);
    struct dentry *dentry = FETCH(dentry, address, &scratch->fetched);
    __u64 parent = (__u64)FIELD(dentry, d_parent);

    if (parent == address || scratch->size - walk->start > WALKED_PATH_MAX)
        return WALK_TRUNCATED;
    walk->dentry = parent;
    walk->depth_in_mount += !walk->left_first_mount;
    __u32 size = append_name(scratch, dentry);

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
    struct walk *walk = &scratch->walk;

    if (has_typed_task() && !scratch->other_task) {
        struct fs_struct *fs = walkable_task()->fs;

        walk->root_dentry = (__u64)fs->root.dentry;
        walk->root_mount = (__u64)fs->root.mnt;
        opaque(walk); /* or the two branches may share a load, which the verifier refuses */
    } else {
        struct fs_struct *fs = READ(task_struct, scratch->other_task ?: bpf_get_current_task(), fs);

        walk->root_dentry = (__u64)READ(fs_struct, fs, root.dentry);
        walk->root_mount = (__u64)READ(fs_struct, fs, root.mnt);
    }
    walk->mount_root = (__u64)READ(vfsmount, walk->mount, mnt_root);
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
