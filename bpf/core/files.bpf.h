/*
 * From a descriptor to a file id. The id belongs to the kernel's struct file, so it follows dup,
 * fork and descriptor passing among one share's processes, and is never given to another file.
 */
#pragma once

#include "scratch.bpf.h"
#include "sources.bpf.h"

/* Nothing is evicted, so a name is never forgotten unnoticed. The daemon sweeps out the closed. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, OPEN_FILES_MAX);
    __type(key, struct file_key);
    __type(value, struct file_identity);
} files SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, RECORDING_SLOTS);
    __type(key, __u32);
    __type(value, struct mutes);
} mutes SEC(".maps");

static __always_inline __u64 file_at(struct files_struct *table, __u32 fd)
{
    struct fdtable *fdt = READ(files_struct, table, fdt);

    if (fd >= READ(fdtable, fdt, max_fds))
        return 0;
    return read_pointer((__u64)READ(fdtable, fdt, fd) + fd * sizeof(void *));
}

static __always_inline struct files_struct *own_table(void)
{
    return has_typed_task() ? walkable_task()->files : READ(task_struct, current_task(), files);
}

static __always_inline bool is_own_table_shared(struct files_struct *table)
{
    return (has_typed_task() ? table->count.counter : READ(files_struct, table, count.counter)) > 1;
}

static __always_inline __u64 file_in_own_table(struct files_struct *table, __u32 fd)
{
    if (!has_typed_task())
        return file_at(table, fd);
    struct fdtable *fdt = table->fdt;

    /* No kernel types what a pointer to a pointer leads to, so the file is a plain number. */
    return fd < fdt->max_fds ? read_pointer((__u64)fdt->fd + fd * sizeof(void *)) : 0;
}

static __always_inline __u64 current_file(__u32 fd)
{
    return file_in_own_table(own_table(), fd);
}

static __always_inline bool mutes_file(__u32 recording, __u64 file_id)
{
    __u32 key = RECORDING_SLOT(recording);
    struct mutes *own = bpf_map_lookup_elem(&mutes, &key);
    __u64 slot = MUTE_SLOT(file_id);

    opaque(slot);
    return own && own->file_ids[slot & ((1 << MUTE_BITS) - 1)] == file_id;
}

VERIFIED_ONCE int is_muted_by_all(__u32 slot, __u64 file_id)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return false;
    foreach_place (place, subject.thread->audience)
        if (!mutes_file(subject.process->places[place].recording, file_id))
            return false;
    return true;
}

static __always_inline bool is_muted(struct subject *subject, __u64 file_id)
{
    __u32 sole = subject->thread->sole_recording;

    return sole ? mutes_file(sole, file_id) : is_muted_by_all(subject->slot, file_id);
}

static __always_inline __s64 references_to(__u64 file)
{
    if (bpf_core_field_exists(((struct file *)0)->f_count))
        return READ(file, file, f_count.counter);
    return READ(file___ref, file, f_ref.refcnt.counter) + 1;
}

static __always_inline void forget_file(const struct file_key *key)
{
    if ((int)bpf_map_delete_elem(&files, key) == 0)
        count_entries(key->share, TABLE_FILES, -1);
}

static __always_inline bool remember_file(const struct file_key *key,
                                          const struct file_identity *identity, bool replaces)
{
    if (replaces && (int)bpf_map_update_elem(&files, key, identity, BPF_EXIST) == 0)
        return true;
    if (!has_room(key->share, TABLE_FILES) ||
        (int)bpf_map_update_elem(&files, key, identity, BPF_NOEXIST))
        return false;
    count_entries(key->share, TABLE_FILES, 1);
    return true;
}

/* From now on, a file that turns up unopened may be one that was opened through a data dir. */
VERIFIED_ONCE int lose_a_name(__u32 serial)
{
    struct process_entry *process = process_at(serial);

    for (__u32 place = 0; process && place < PLACES; place++)
        if (audience_of(process, LAYER_POSIX) >> place & 1)
            recording_at(process->places[place].recording)->lost_names = true;
    return 0;
}

/* Of the recordings that a hook works for, the newest, and in `doubters` those that lost a name. */
VERIFIED_ONCE int survey_audience(__u32 slot)
{
    struct subject subject;
    struct scratch *scratch;
    __u32 newest = 0, doubters = 0;

    if (!subject_at(&subject, slot) || !(scratch = scratch_of(subject.thread->scratch)))
        return 0;
    for (__u32 place = 0; place < PLACES; place++) {
        __u32 serial =
            subject.process->places[place].recording * (subject.thread->audience >> place & 1);

        doubters |= recording_at(serial)->lost_names << place;
        newest = serial > newest ? serial : newest;
    }
    scratch->file.doubters = doubters;
    return newest;
}

static __always_inline struct file_identity identity_of(__u64 file)
{
    struct inode *inode = READ(file, file, f_inode);

    return (struct file_identity){
        .dentry = (__u64)READ(file, file, f_path.dentry),
        .inode_number = READ(inode, inode, i_ino),
        .generation = READ(inode, inode, i_generation),
    };
}

static __always_inline bool same_file(const struct file_identity *a, const struct file_identity *b)
{
    return a->dentry == b->dentry && a->inode_number == b->inode_number &&
           a->generation == b->generation;
}

static __always_inline bool has_storage_type(__u32 mode)
{
    __u32 type = mode & S_IFMT;

    return type == S_IFREG || type == S_IFDIR || type == S_IFBLK || type == S_IFLNK;
}

static __always_inline bool is_internal(__u64 mount)
{
    return READ(vfsmount, mount, mnt_flags) & MNT_INTERNAL;
}

static __always_inline bool is_storage(__u64 file)
{
    return has_storage_type(READ(inode, READ(file, file, f_inode), i_mode)) &&
           !is_internal((__u64)READ(file, file, f_path.mnt));
}

/* A mapping on overlayfs holds the file beneath, on a mount that is in no namespace. */
static __always_inline void append_walk_of(struct scratch *scratch, __u32 owner, __u64 file,
                                           __u64 dentry, __u64 mount, struct path_bytes *path)
{
    struct backing_file *backing = (struct backing_file *)file;

    if (bpf_core_field_exists(backing->user_path)) {
        scratch->walk.mount = mount;
        opaque(scratch); /* back through memory, as a number that may be added to */
        scratch->walk.mount =
            (__u64)READ(mount, scratch->walk.mount - FIELD_OFFSET(mount, mnt), mnt_ns);
        opaque(scratch);
        if (scratch->walk.mount == (__u64)MNT_NS_INTERNAL) {
            dentry = (__u64)BPF_CORE_READ(backing, user_path.dentry);
            mount = (__u64)BPF_CORE_READ(backing, user_path.mnt);
        }
    }
    append_walk(scratch, owner, dentry, mount, path);
}

static __always_inline void append_file_walk(struct scratch *scratch, __u32 owner, __u64 file,
                                             struct path_bytes *path)
{
    append_walk_of(scratch, owner, file, (__u64)READ(file, file, f_path.dentry),
                   (__u64)READ(file, file, f_path.mnt), path);
}

#define SHORT_WALK 64

/* Copies the end of the walk that the record ends with, if that passed the landmark. */
static __always_inline bool repeat_walk(struct scratch *scratch, struct path_bytes *path)
{
    __u64 from = scratch->landmark.passed_at, size = scratch->size - from;
    __u64 *copy = (__u64 *)scratch_end(scratch);

    opaque(size);
    if (!from || size >= TYPED_PATH_MAX)
        return false;
    opaque(from);
    const __u64 *original = (__u64 *)(scratch->bytes + (from & APPEND_LIMIT));

    if (size > SHORT_WALK) {
        bpf_probe_read_kernel(copy, size, original);
    } else {
#pragma unroll
        for (int word = 0; word < SHORT_WALK / 8; word++)
            copy[word] = original[word];
    }
    path->walked = appended(scratch, size);
    return true;
}

static __always_inline void take_back_path(struct scratch *scratch, struct path_bytes *path)
{
    scratch->size -= path->walked + path->typed;
    *path = (struct path_bytes){};
}

/* Returns whether the text needs no walk before it, since it is absolute or unreadable. */
static __always_inline bool append_typed(struct scratch *scratch, const struct call *call,
                                         __u64 address, struct path_bytes *path)
{
    const char *text = scratch_end(scratch);

    path->typed = append_user_string(scratch, address);
    return !path->typed || (*text == '/' && !call->in_root);
}

/*
 * Appends the path argument of the call in flight, after the folder that it is relative to: an open
 * one, or for 0 the working directory. That is walked each time, since it may have been renamed.
 * Returns false if the path is unreadable. Call this at exit, when its pages are present.
 *
 * Only the text tells whether a walk must come before it, and it is slow to read. So this expects
 * the same kind of path as last time, and begins again if that was wrong.
 */
static __always_inline bool append_path_from(struct subject *subject, struct scratch *scratch,
                                             __u64 address, __u64 folder, struct path_bytes *path,
                                             const bool follows_walk)
{
    struct call *call = &subject->thread->call;

    if (!scratch->last_path_was_relative) {
        if (append_typed(scratch, call, address, path))
            return path->typed;
        take_back_path(scratch, path);
    }
    path->in_root = call->in_root;
    path->from_cwd = !folder;
    if (folder || !follows_walk || !repeat_walk(scratch, path))
        append_walk(scratch, subject->thread->scratch,
                    folder ? (__u64)READ(file, folder, f_path.dentry) : call->cwd_dentry,
                    folder ? (__u64)READ(file, folder, f_path.mnt) : call->cwd_mount, path);
    scratch->last_path_was_relative = !append_typed(scratch, call, address, path);
    if (scratch->last_path_was_relative)
        return true;
    take_back_path(scratch, path);
    path->typed = append_user_string(scratch, address);
    return path->typed;
}

static __always_inline bool append_path_argument(struct subject *subject, struct scratch *scratch,
                                                 __u64 address, __u64 folder,
                                                 struct path_bytes *path)
{
    return append_path_from(subject, scratch, address, folder, path, false);
}

_Static_assert(SCRATCH_OWNERS <= 8, "a file id has three bits for the owner");

static __always_inline __u64 new_file_id(struct scratch *scratch, __u32 owner)
{
    return ++scratch->files_announced << 16 | bpf_get_smp_processor_id() << 3 | owner;
}

enum lookup { LOOKUP_KNOWN, LOOKUP_JUST_OPENED, LOOKUP_NAMELESS };

static __always_inline struct call_target *target_at(struct thread_entry *thread, __u32 index)
{
    return index ? &thread->call.target[1] : &thread->call.target[0];
}

static __always_inline struct cached_file *cached_for(struct thread_entry *thread, __u64 fd)
{
    opaque(fd);
    return &thread->cache[fd % CACHED_FILES];
}

/* Fills the thread's cache, all but the id, and `new_file`. Returns the inode, for FIELD. */
static __always_inline struct inode *examine_file(struct scratch *scratch,
                                                  struct cached_file *cached)
{
    struct new_file *new_file = &scratch->new_file;
    struct file *file = FETCH(file, cached->file, &scratch->fetched);
    struct dentry *dentry = FIELD(file, f_path.dentry);
    struct inode *inode = FIELD(file, f_inode);

    new_file->mount = (__u64)FIELD(file, f_path.mnt);
    /* With O_TMPFILE the path is the folder's, and no name for the file. */
    new_file->is_nameless = FIELD(file, f_flags) & __O_TMPFILE;
    new_file->identity.dentry = cached->dentry = (__u64)dentry;
    cached->inode = (__u64)inode;
    inode = FETCH(inode, inode, &scratch->fetched);
    new_file->identity.inode_number = cached->inode_number = FIELD(inode, i_ino);
    new_file->identity.generation = cached->generation = FIELD(inode, i_generation);
    if (!cached->generation)
        cached->name_hash = FOLLOW(dentry, d_name.hash_len);
    return inode;
}

static __always_inline void note_file_system(struct scratch *scratch, struct super_block *address)
{
    struct super_block *system = FETCH(super_block, address, &scratch->fetched);
    struct file_system_type *type = FIELD(system, s_type);
    struct system_type *last = &scratch->system_type;
    __u32 magic = scratch->new_file.magic = FIELD(system, s_magic);

    if (((__u64)type != last->address) | (magic != last->magic)) {
        *last = (struct system_type){.address = (__u64)type, .magic = magic};
        bpf_probe_read_kernel_str(last->name, sizeof(last->name), FOLLOW(type, name));
    }
    __builtin_memcpy(__builtin_assume_aligned(scratch->file.fstype, 8), last->name, FSTYPE_MAX);
}

/* Returns whether the file is new to the daemon. Its record is then begun in the scratch buffer. */
VERIFIED_ONCE int look_up_file(__u32 slot, __u32 index, __u32 fd, __u32 lookup)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return false;
    struct thread_entry *thread = subject.thread;
    struct call_target *target = target_at(thread, index);
    struct cached_file *cached = cached_for(thread, fd);
    struct scratch *scratch = scratch_of(thread->scratch);
    struct file_key key = {.address = target->file, .share = subject.thread->share};

    target->file_id = NOT_A_FILE;
    if (!scratch)
        return false;
    *cached = (struct cached_file){.file = key.address, .epoch = subject.process->file_epoch};
    struct inode *inode = examine_file(scratch, cached);

    if (!has_storage_type(FIELD(inode, i_mode)))
        return false;
    struct file_identity *known = bpf_map_lookup_elem(&files, &key);

    bool is_known =
        known && lookup == LOOKUP_KNOWN && same_file(known, &scratch->new_file.identity);

    /* A recording that is newer than the announcement needs the path that the file has now. */
    if (known && is_known &&
        known->epoch >= (thread->sole_recording ?: (__u32)survey_audience(slot))) {
        target->file_id = cached->id = known->id;
        return false;
    }
    if (is_internal(scratch->new_file.mount))
        return false;
    struct file_record *record = &scratch->file;

    *record = (struct file_record){
        .id = known && is_known ? known->id : new_file_id(scratch, thread->scratch),
        .is_reminder = is_known,
        .replaces = known ? known->id : 0,
        .address = key.address,
        .directory_id =
            thread->call.target[1].file ? thread->call.target[1].file_id : subject.process->cwd_id,
    };
    fill_header(&record->header, &subject, RECORD_FILE);
    note_file_system(scratch, FIELD(inode, i_sb));
    scratch->landmark = (struct landmark){thread->call.cwd_dentry, thread->call.cwd_mount, 0};
    scratch->size = sizeof(*record);
    return true;
}

VERIFIED_ONCE int append_kernel_path(__u32 owner)
{
    struct scratch *scratch = scratch_of(owner);

    if (!scratch)
        return 0;
    append_walk_of(scratch, owner, scratch->file.address, scratch->new_file.identity.dentry,
                   scratch->new_file.mount, &scratch->file.kernel);
    scratch->file.depth_in_mount = scratch->walk.depth_in_mount;
    if (scratch->file.kernel.truncated)
        scratch->landmark.passed_at = 0;
    if (!scratch->file.is_reminder &&
        !has_counted_source(scratch->file.address, scratch->new_file.magic))
        scratch->file.id |= FILE_IS_UNCOUNTED;
    if (scratch->file.id & FILE_IS_UNCOUNTED)
        scratch->file.striped_inode =
            striped_inode_of(scratch->file.address, scratch->new_file.magic);
    return 0;
}

/* The call in flight has just opened the file. Its second target is the folder, if it gave one. */
VERIFIED_ONCE int append_opened_path(__u32 slot)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return 0;
    struct call *call = &subject.thread->call;
    struct scratch *scratch = scratch_of(subject.thread->scratch);
    __u64 typed = call->args[settings.calls[call->nr % MAX_SYSCALLS].target[0].path & 7];

    if (scratch && typed && !scratch->new_file.is_nameless &&
        !append_path_from(&subject, scratch, typed, call->target[1].file, &scratch->file.opened,
                          true))
        lose_a_name(subject.process->serial);
    return 0;
}

/* The id is published only after the record, so that no event can use it ahead of that. */
VERIFIED_ONCE int announce_file(__u32 slot, __u32 index, __u32 fd, __u32 lookup)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return 0;
    struct call_target *target = target_at(subject.thread, index);
    struct cached_file *cached = cached_for(subject.thread, fd);
    struct scratch *scratch = scratch_of(subject.thread->scratch);
    struct file_key key = {.address = target->file, .share = subject.thread->share};
    bool is_remembered = false;

    if (!scratch)
        return 0;
    struct file_identity *entry = &scratch->new_file.identity;

    entry->id = scratch->file.id;
    if (subject.thread->sole_recording && subject.thread->audience) {
        entry->epoch = subject.thread->sole_recording;
        scratch->file.doubters = recording_at(entry->epoch)->lost_names * subject.thread->audience;
    } else {
        entry->epoch = survey_audience(slot);
    }
    if (submit_scratch(subject.process, scratch, PRIORITY_NAME)) {
        is_remembered = remember_file(&key, entry, scratch->file.replaces);
    } else if (!scratch->file.is_reminder) {
        forget_file(&key);
        entry->id = UNANNOUNCED;
        cached->file = 0;
    }
    target->file_id = cached->id = entry->id;
    if (!is_remembered && lookup != LOOKUP_KNOWN)
        lose_a_name(subject.process->serial);
    return 0;
}

/*
 * Finds or makes the id of the call's target, and leaves it there and in the thread's cache. Its
 * steps are functions that follow each other, since only nested ones add up on the stack.
 */
static __always_inline void identify_file(__u32 slot, __u32 index, __u32 fd, __u32 lookup)
{
    struct thread_entry *thread;

    if (!look_up_file(slot, index, fd, lookup) || !(thread = thread_at(slot)))
        return;
    append_kernel_path(thread->scratch);
    if (lookup == LOOKUP_JUST_OPENED)
        append_opened_path(slot);
    announce_file(slot, index, fd, lookup);
}

/* For FIELD, until the hook's next FETCH. NULL if there is no such file. */
static __always_inline struct file *fetch_target(struct thread_entry *thread, const __u32 index,
                                                 __u32 fd)
{
    struct files_struct *table = own_table();
#ifndef VARIANT_MODERN
    struct scratch *scratch = scratch_of(thread->scratch); /* ahead of the helper, to overlap it */
#endif

    thread->call.shared_table = is_own_table_shared(table);
    __u64 address = thread->call.target[index].file = file_in_own_table(table, fd);
#ifdef VARIANT_MODERN
    return address ? CAST(file, address) : NULL;
#else
    return address && scratch ? FETCH(file, address, &scratch->fetched) : NULL;
#endif
}

/* Gives a target of the call in flight its id, after fetch_target. */
static __always_inline __u64 name_target(struct subject *subject, const __u32 index, __u32 fd,
                                         struct file *file)
{
    struct call_target *target = &subject->thread->call.target[index];
    struct cached_file *cached = &subject->thread->cache[fd % CACHED_FILES];
    struct dentry *dentry = FIELD(file, f_path.dentry);
    struct inode *inode = FIELD(file, f_inode);

    if (cached->file == target->file && cached->epoch == subject->process->file_epoch &&
        cached->dentry == (__u64)dentry && cached->inode == (__u64)inode &&
        cached->inode_number == FOLLOW(inode, i_ino) &&
        cached->generation == FOLLOW(inode, i_generation) &&
        (cached->generation || cached->name_hash == FOLLOW(dentry, d_name.hash_len)))
        return target->file_id = cached->id;
    identify_file(subject->slot, index, fd, LOOKUP_KNOWN);
    return target->file_id;
}
