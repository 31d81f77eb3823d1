/*
 * Each process's executable mappings, told as they are made: a process may be gone before the
 * daemon can read /proc. They are counted, so the daemon knows when it has missed one.
 */
#pragma once

#include "bpf/core/mappings.bpf.h"
#include "bpf/stacks.h"
#include "schedules.bpf.h"

#define IMAGE_CLAIMS (PID_CLAIMS + PID_MAX_LIMIT)
#define PROT_EXEC 4
#define PF_FORKNOEXEC 0x40

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, PROCESS_SLOTS);
    __type(key, __u32);
    __type(value, struct image_entry);
} images SEC(".maps");

static __always_inline struct image_entry *image_at(__u32 serial)
{
    __u32 slot = PROCESS_SLOT(serial);

    return bpf_map_lookup_elem(&images, &slot);
}

static __always_inline bool is_image_of(const struct image_entry *image,
                                        const struct process_entry *process)
{
    return image->process == process->serial && image->exec_id == process->exec_id;
}

/* A user namespace is its maker's, whatever ids it has within. */
VERIFIED_ONCE __u64 outermost_namespace(__u64 task)
{
    struct user_namespace *space = BPF_CORE_READ((struct task_struct *)task, real_cred, user_ns);

    for (int i = 0; i < USER_NAMESPACE_DEPTH_MAX && BPF_CORE_READ(space, level) > 1; i++)
        space = BPF_CORE_READ(space, parent);
    return BPF_CORE_READ(space, level) ? (__u64)space : 0;
}

static __always_inline void fill_image_header(struct image_header *header,
                                              const struct image_entry *image,
                                              struct task_struct *task, enum record_kind kind)
{
    struct user_namespace *space = (void *)outermost_namespace((__u64)task);
    const struct cred *cred = BPF_CORE_READ(task, real_cred);
    struct image_user *user = &header->user;

    header->header = (struct record_header){.process = image->process, .kind = kind};
    header->parent = image->parent;
    header->exec_id = image->exec_id;
    header->mappings_at_fork = image->mappings_at_fork;
    header->mappings = *(volatile __u32 *)&image->mappings;
    user->uid = space ? BPF_CORE_READ(space, owner.val) : BPF_CORE_READ(cred, euid.val);
    user->gid = space ? BPF_CORE_READ(space, group.val) : BPF_CORE_READ(cred, egid.val);
    user->is_plain = user->uid && (space || has_only_ids(cred, user->uid, user->gid)) &&
                     may_read_memory(user->uid, task);
}

static __always_inline void count_mapping(struct image_entry *image)
{
    image->mapped_ns = bpf_ktime_get_ns();
    order_stores();
    __sync_fetch_and_add(&image->mappings, 1);
}

/* Only if the parent has mapped nothing since the fork. */
VERIFIED_ONCE int inherit_image(__u32 serial, __u64 address)
{
    struct task_struct *task = (struct task_struct *)address;
    struct process_entry *process = process_at(serial);
    struct image_entry *image = image_at(serial);
    struct image_entry *parent = process ? image_at(process->parent) : NULL;

    if (!process || !image || !parent || !process->parent || process->was_running ||
        !(BPF_CORE_READ(task, group_leader, flags) & PF_FORKNOEXEC))
        return false;
    image->mappings_at_fork = *(volatile __u32 *)&parent->mappings;
    bool has_layout = parent->python_image == IMAGE_ID(process->parent, process->exec_id);

    order_stores();
    image->python = parent->python;
    image->python_epoch = parent->python_epoch;
    if (parent->process != process->parent || parent->exec_id != process->exec_id ||
        parent->stack_start != image->stack_start ||
        *(volatile __u64 *)&parent->mapped_ns >= process->birth_ns)
        return false;
    image->parent = IMAGE_ID(process->parent, process->exec_id);
    image->mappings = image->mappings_at_fork;
    if (has_layout)
        image->python_image = IMAGE_ID(serial, process->exec_id);
    return true;
}

VERIFIED_ONCE int announce_image(__u32 serial, __u64 task, __u32 owner)
{
    struct process_entry *process = process_at(serial);
    struct image_entry *image = image_at(serial);
    struct scratch *scratch = scratch_of(owner);

    if (!process || !image || !scratch)
        return 0;
    fill_image_header((void *)scratch->bytes, image, (struct task_struct *)task, RECORD_IMAGE);
    scratch->size = sizeof(struct image_header);
    return submit_scratch(process, scratch, PRIORITY_EVENT);
}

/* What it has mapped unwatched counts as one mapping, of which the daemon is never told. */
VERIFIED_ONCE int renew_image(__u32 serial, __u64 task, __u32 owner)
{
    struct process_entry *process = process_at(serial);
    struct image_entry *image = image_at(serial);

    if (!process || !image || !claim(IMAGE_CLAIMS + PROCESS_SLOT(serial)))
        return false;
    __u32 changes = process->changes;

    if (!is_image_of(image, process)) {
        image->process = 0;
        image->parent = image->python_image = image->mappings = 0;
        image->mapped_ns = process->birth_ns;
        image->stack_start = BPF_CORE_READ((struct task_struct *)task, mm, start_stack);
        if (!inherit_image(serial, task))
            count_mapping(image);
        image->exec_id = process->exec_id;
        order_stores();
        image->process = serial;
    } else if (image->changes != changes) {
        count_mapping(image);
    }
    image->changes = changes;
    announce_image(serial, task, owner);
    release_slot(IMAGE_CLAIMS, PROCESS_SLOT(serial));
    return true;
}

static __always_inline bool has_current_image(const struct process_entry *process)
{
    struct image_entry *image = image_at(process->serial);

    return image && is_image_of(image, process) && image->changes == process->changes;
}

/* The process is in no exec. `owner` is that of a scratch buffer that is free. */
static __always_inline bool take_image(const struct process_entry *process, __u32 owner)
{
    return has_current_image(process) ||
           renew_image(process->serial, bpf_get_current_task(), owner);
}

static __always_inline __u64 modified_s_of(struct inode *inode)
{
    if (bpf_core_field_exists(inode->i_mtime_sec))
        return BPF_CORE_READ(inode, i_mtime_sec);
    if (bpf_core_field_exists(inode->__i_mtime))
        return BPF_CORE_READ(inode, __i_mtime.tv_sec);
    return BPF_CORE_READ(inode, i_mtime.tv_sec);
}

enum mapping_kind { MAPPED_BY_CALL, MAPPED_PROGRAM, MAPPED_VDSO };

/* Returns the mapping's file. */
VERIFIED_ONCE __u64 describe_mapping(__u32 serial, __u64 address, __u32 kind, __u32 owner)
{
    struct vm_area_struct *area = (struct vm_area_struct *)address;
    struct image_entry *image = image_at(serial);
    struct scratch *scratch = scratch_of(owner);

    if (!image || !scratch)
        return 0;
    struct mapping_record *record = (struct mapping_record *)scratch->bytes;

    fill_image_header(&record->image, image, (void *)bpf_get_current_task(), RECORD_MAPPING);
    struct file *file = BPF_CORE_READ(area, vm_file);
    struct inode *inode = BPF_CORE_READ(file, f_inode);

    record->start = BPF_CORE_READ(area, vm_start);
    record->end = BPF_CORE_READ(area, vm_end);
    record->offset = file ? BPF_CORE_READ(area, vm_pgoff) * settings.page_size : 0;
    record->inode = BPF_CORE_READ(inode, i_ino);
    record->size = BPF_CORE_READ(inode, i_size);
    record->modified_s = modified_s_of(inode);
    record->device = BPF_CORE_READ(inode, i_sb, s_dev);
    record->is_first = kind == MAPPED_PROGRAM;
    record->is_vdso = kind == MAPPED_VDSO;
    record->path = (struct path_bytes){};
    scratch->other_task = 0;
    scratch->size = sizeof(*record);
    return (__u64)file;
}

/* `end` is where the mapping must reach, or else there are several. */
VERIFIED_ONCE int tell_mapping(__u32 serial, __u64 address, __u64 end, __u32 kind, __u32 owner)
{
    struct process_entry *process = process_at(serial);
    struct image_entry *image = image_at(serial);
    struct scratch *scratch = scratch_of(owner);

    if (!process || !image || !scratch)
        return 0;
    struct mapping_record *record = (struct mapping_record *)scratch->bytes;
    __u64 area = area_holding(address);

    count_mapping(image);
    if (!area)
        return 0;
    __u64 file = describe_mapping(serial, area, kind, owner);

    if (record->end < end)
        return 0;
    if (file)
        append_file_walk(scratch, owner, file, &record->path);
    return submit_scratch(process, scratch, PRIORITY_EVENT);
}

/* The kernel has mapped the program, its loader and the vDSO. */
static __always_inline void tell_new_program(__u32 serial, __u64 registers, __u32 owner)
{
    struct mm_struct *mm = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm);
    __u64 entry = READ(pt_regs, registers, IP_FIELD), code = BPF_CORE_READ(mm, start_code);
    __u64 code_end = BPF_CORE_READ(mm, end_code), vdso = (__u64)BPF_CORE_READ(mm, context.vdso);

    tell_mapping(serial, code, 0, MAPPED_PROGRAM, owner);
    /* A second segment of code, as after a link-time optimiser. */
    if (area_holding(code_end - 1) != area_holding(code))
        tell_mapping(serial, code, ~0ull, MAPPED_BY_CALL, owner);
    if (entry < code || entry >= code_end)
        tell_mapping(serial, entry, 0, MAPPED_BY_CALL, owner);
    if (vdso)
        tell_mapping(serial, vdso, 0, MAPPED_VDSO, owner);
}

static __always_inline bool runs_program(int nr)
{
    return nr == NR_EXECVE || nr == NR_EXECVEAT;
}

static __always_inline bool may_map_code(int nr)
{
    return nr == NR_MMAP || nr == NR_MPROTECT || nr == NR_PKEY_MPROTECT;
}

/* Unmapping is not followed: no code runs there again until something else has been mapped. */
static __always_inline void follow_mappings(const struct process_entry *process, __u64 registers,
                                            int nr, __s64 ret, __u32 owner)
{
    if (ret < 0)
        return;
    if (runs_program(nr)) {
        tell_new_program(process->serial, registers, owner);
    } else if (may_map_code(nr) && (READ(pt_regs, registers, ARGUMENT_3) & PROT_EXEC)) {
        __u64 address = nr == NR_MMAP ? ret : READ(pt_regs, registers, ARGUMENT_1);

        tell_mapping(process->serial, address, address + READ(pt_regs, registers, ARGUMENT_2),
                     MAPPED_BY_CALL, owner);
    }
}
