/*
 * Whether a read came from the cache. Where the kernel counts the bytes that a thread fetches, the
 * answer is that count. Elsewhere it is 1 if the read waited, and 0 if not. A file's id says which.
 */
#pragma once

#include "state.bpf.h"

#define PREEMPTION_BITS 20
#define HAS_ASKED_FOR_PAGES (1ll << 62) /* as a mark: it differs from any count of sleeps */

static __always_inline bool has_byte_counts(void)
{
    return bpf_core_field_exists(((struct task_struct *)0)->ioac.read_bytes);
}

static __always_inline __s64 bytes_fetched(void)
{
    return has_byte_counts() ? OWN(ioac.read_bytes) : 0;
}

static __always_inline __u32 magic_of(struct file *file)
{
    return BPF_CORE_READ(file, f_inode, i_sb, s_magic);
}

/* Before Linux 6.7 the file beneath has the upper one's path, and since then it has both. */
static __always_inline bool lies_beneath(struct file *beneath, struct file *file)
{
    struct backing_file *backing = (struct backing_file *)beneath;
    struct dentry *dentry = bpf_core_field_exists(backing->user_path)
                                ? BPF_CORE_READ(backing, user_path.dentry)
                                : BPF_CORE_READ(beneath, f_path.dentry);

    return dentry == BPF_CORE_READ(file, f_path.dentry);
}

/* overlayfs keeps the file that it reads from, or since Linux 6.13 a structure that begins so. */
static __always_inline struct file *file_beneath(struct file *file)
{
    struct file *beneath = BPF_CORE_READ(file, private_data);

    if (!lies_beneath(beneath, file))
        beneath = plain_pointer(beneath);
    return lies_beneath(beneath, file) ? beneath : file;
}

VERIFIED_ONCE int magic_beneath(__u64 file)
{
    return magic_of(file_beneath((struct file *)file));
}

/*
 * FUSE and GPFS count nothing, Lustre counts a part, and squashfs and erofs count packed bytes.
 * A file in memory fetches nothing, which is a count too.
 */
static __always_inline bool has_counted_source(__u64 file, __u32 magic)
{
    if (!has_byte_counts())
        return false;
    switch (magic == OVERLAYFS_SUPER_MAGIC ? (__u32)magic_beneath(file) : magic) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case MSDOS_SUPER_MAGIC:
    case EXFAT_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
        return true;
    case NFS_SUPER_MAGIC:
        return settings.nfs_counts_reads;
    default:
        return false;
    }
}

/* Its inode's number if it is on Lustre, or on a FUSE mount that passes Lustre's attributes on. */
VERIFIED_ONCE __u64 striped_inode_of(__u64 address, __u32 magic)
{
    struct file *file = (struct file *)address;
    union {
        char text[8];
        __u64 word;
    } subtype = {}, lustre = {"lustre"};

    if (magic == FUSE_SUPER_MAGIC)
        bpf_probe_read_kernel_str(subtype.text, sizeof(subtype),
                                  BPF_CORE_READ(file, f_inode, i_sb, s_subtype));
    return magic == LUSTRE_SUPER_MAGIC || subtype.word == lustre.word
               ? BPF_CORE_READ(file, f_inode, i_ino)
               : 0;
}

/* What to compare with when the call ends. */
static __always_inline __s64 source_mark(__u64 file_id)
{
    if (!(file_id & FILE_IS_UNCOUNTED))
        return bytes_fetched();
    return (__s64)(__u32)OWN(nvcsw) << PREEMPTION_BITS |
           (OWN(nivcsw) & ((1 << PREEMPTION_BITS) - 1));
}

/* FUSE's server may take the reader's CPU, and answer before the reader has gone to sleep. */
VERIFIED_ONCE int is_always_served(__u64 address)
{
    struct file *file = (struct file *)address;

    return magic_of(file) == FUSE_SUPER_MAGIC && !BPF_CORE_READ(file, f_mapping, nrpages);
}

/* -1 if the call has no answer. */
static __always_inline __s64 storage_bytes_of(const struct call *call)
{
    if (call->storage_bytes < 0)
        return -1;
    __s64 mark = source_mark(call->target[0].file_id);

    if (mark == call->storage_bytes || !(call->target[0].file_id & FILE_IS_UNCOUNTED))
        return mark - call->storage_bytes;
    return (mark ^ call->storage_bytes) >> PREEMPTION_BITS ||
           is_always_served(call->target[0].file);
}
