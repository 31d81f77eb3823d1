/* The kernel types that the programs read. CO-RE finds the real layouts at load. */
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef short __s16;
typedef int __s32;
typedef long long __s64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;
typedef __u8 uint8_t;
typedef __u16 uint16_t;
typedef __u32 uint32_t;
typedef __u64 uint64_t;
typedef _Bool bool;
enum { false, true };

enum {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PROG_ARRAY = 3,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_ARRAY_OF_MAPS = 12,
};
enum { BPF_ANY, BPF_NOEXIST, BPF_EXIST };
enum bpf_func_id { BPF_FUNC_get_current_task_btf = 158, BPF_FUNC_task_pt_regs = 175 };
enum { BPF_F_MMAPABLE = 1 << 10 };
enum { BPF_RB_NO_WAKEUP = 1, BPF_RB_FORCE_WAKEUP = 2 };
enum { BPF_RB_AVAIL_DATA };

#define EPERM 1
#define ENOENT 2
#define ESRCH 3
#define EINTR 4
#define EAGAIN 11
#define EFAULT 14
#define EBUSY 16
#define EEXIST 17
#define EINVAL 22
#define ENOSPC 28
#define EMLINK 31
#define ENOSYS 38
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

#define AT_FDCWD (-100)
#define O_APPEND 02000
#define __O_TMPFILE 020000000
#define RWF_APPEND 0x10
#define RWF_NOAPPEND 0x20
#define MAP_ANONYMOUS 0x20
#define CLONE_THREAD 0x10000
#define FUTEX_WAKE_PRIVATE 129
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFLNK 0120000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFIFO 0010000
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define MNT_INTERNAL 0x4000
#define MNT_NS_INTERNAL (-EINVAL)
#define TASK_UNINTERRUPTIBLE 2
#define TASK_STOPPED 4
#define TASK_TRACED 8
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NEW 0x800
#define PF_IDLE 2
#define PF_EXITING 4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define AT_SECURE 23
#define SIGKILL 9
#define SIGSYS 31
#define RESOLVE_IN_ROOT 0x10
#define PID_MAX_LIMIT (4 << 20)
#define UIO_MAXIOV 1024
#define BTRFS_SUPER_MAGIC 0x9123683e
#define EXFAT_SUPER_MAGIC 0x2011bab0
#define EXT4_SUPER_MAGIC 0xef53
#define F2FS_SUPER_MAGIC 0xf2f52010
#define FUSE_SUPER_MAGIC 0x65735546
#define LUSTRE_SUPER_MAGIC 0x0bd00bd0
#define MSDOS_SUPER_MAGIC 0x4d44
#define NFS_SUPER_MAGIC 0x6969
#define OVERLAYFS_SUPER_MAGIC 0x794c7630
#define RAMFS_MAGIC 0x858458f6
#define TMPFS_MAGIC 0x01021994
#define XFS_SUPER_MAGIC 0x58465342

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#ifdef __TARGET_ARCH_x86
struct pt_regs {
    unsigned long di, si, dx, r10, r8, r9, orig_ax, ip, sp;
};

struct thread_struct {
    unsigned long sp, fsbase;
};
#else
struct pt_regs {
    __u64 regs[31], sp, pc, orig_x0;
    __s32 syscallno;
};

struct thread_struct {
    struct {
        unsigned long sp;
    } cpu_context;
    struct {
        unsigned long tp_value;
    } uw;
};
#endif

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    __u32 val;
} kuid_t;

typedef struct {
    __u32 val;
} kgid_t;

struct llist_node {
    struct llist_node *next;
};

struct list_head {
    struct list_head *next;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct qstr {
    __u32 len;
    __u64 hash_len;
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
};

struct file_system_type {
    const char *name;
};

struct super_block {
    __u32 s_dev;
    struct file_system_type *s_type;
    unsigned long s_magic;
    const char *s_subtype;
};

struct vfsmount {
    struct dentry *mnt_root;
    int mnt_flags;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
    struct mnt_namespace *mnt_ns;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct timespec64 {
    __s64 tv_sec;
};

struct inode {
    struct timespec64 i_mtime, __i_mtime; /* the second from Linux 6.7, the next from 6.11 */
    __s64 i_mtime_sec;
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    long long i_size;
    __u32 i_generation;
    void *i_private;
};

typedef struct {
    long long counter;
} atomic64_t;

struct address_space {
    struct inode *host;
    unsigned long nrpages;
};

enum pageflags { PG_head };

struct page {
    struct address_space *mapping;
    __u8 compound_order;
};

struct folio {
    __u8 _folio_order;
};

struct file {
    struct address_space *f_mapping;
    struct path f_path;
    struct inode *f_inode;
    unsigned int f_flags;
    long long f_pos;
    atomic64_t f_count;
    void *private_data;
};

/* From Linux 6.7. Before, a backing file's f_path was the one that the user sees. */
struct backing_file {
    struct path user_path;
};

/* Linux 6.13 replaced f_count with f_ref, which holds the count less one. */
struct file___ref {
    struct {
        atomic64_t refcnt;
    } f_ref;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    atomic_t count;
    struct fdtable *fdt;
};

struct fs_struct {
    struct path root;
    struct path pwd;
};

/* Before Linux 6.1, the tree of a process's mappings. */
struct rb_node {
    struct rb_node *rb_right, *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct vm_area_struct {
    struct rb_node vm_rb;
    unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
    struct mm_struct *vm_mm;
    struct file *vm_file;
};

/* From Linux 6.1, the tree of a process's mappings. */
struct maple_tree {
    void *ma_root;
};

struct maple_range_64 {
    unsigned long pivot[15];
    void *slot[16];
};

struct maple_arange_64 {
    void *slot[10];
};

/* With this member, from Linux 5.9, a program may read a map's own structure. */
struct bpf_map_ops {
    int *map_btf_id;
};

struct bpf_ringbuf {
    unsigned long consumer_pos;
    unsigned long producer_pos;
};

struct bpf_ringbuf_map {
    struct bpf_ringbuf *rb;
};

struct mm_struct {
    struct maple_tree mm_mt;
    struct rb_root mm_rb;
    unsigned long start_code, end_code, start_stack;
    struct {
        void *vdso;
    } context;
    unsigned long arg_start;
    unsigned long arg_end;
    unsigned long env_start;
    unsigned long env_end;
    unsigned long saved_auxv[1];
    struct file *exe_file;
    struct user_namespace *user_ns;
    unsigned long flags;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct hlist_head tasks[4];
    struct upid numbers[1];
};

struct proc_inode {
    struct pid *pid;
    struct inode vfs_inode;
};

struct user_namespace {
    struct user_namespace *parent;
    int level;
    kuid_t owner;
    kgid_t group;
};

struct cred {
    struct user_namespace *user_ns;
    kuid_t uid, suid, euid;
    kgid_t gid, sgid, egid;
    struct {
        char unused; /* clang 19 crashes on an empty one */
    } cap_permitted;
};

struct signal_struct {
    struct list_head thread_head;
    atomic_t live;
    int nr_threads;
    int group_exit_code;
    struct mm_struct *oom_mm;
};

struct cgroup_subsys_state {
    struct cgroup_subsys_state *parent;
    struct cgroup *cgroup;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct list_head cgrp_links;
};

struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
};

struct thread_info {
    unsigned long flags;
    __u32 status;
};

/* Linux 7 moved dumpability here from the mm's flags. */
enum task_dumpable { TASK_DUMPABLE_OWNER = 1 };

struct task_exec_state {
    enum task_dumpable dumpable;
    struct user_namespace *user_ns;
};

struct task_io_accounting {
    __u64 read_bytes;
};

struct rq {
    __u64 clock, clock_task;
};

struct cfs_rq {
    struct rq *rq;
};

struct sched_entity {
    __u64 exec_start, sum_exec_runtime;
    struct cfs_rq *cfs_rq;
};

struct sched_info {
    unsigned long long run_delay, last_arrival, last_queued;
};

struct cfs_bandwidth {
    __s64 period;
    __u64 quota, throttled_time;
    int nr_throttled;
};

struct task_group {
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

struct task_struct {
    void *stack;
    int on_cpu;
    int pagefault_disabled;
    unsigned long nvcsw, nivcsw, maj_flt, min_flt;
    struct sched_entity se;
    struct sched_info sched_info;
    struct task_group *sched_task_group;
    struct thread_struct thread;
    struct thread_info thread_info;
    unsigned int flags;
    struct mm_struct *mm;
    unsigned int __state;
    int exit_state;
    int exit_code;
    __u64 start_time;
    __u64 self_exec_id;
    int *clear_child_tid;
    struct {
        struct {
            unsigned long sig[1];
        } signal;
    } pending;
    struct {
        int mode;
    } seccomp;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct list_head thread_node;
    struct pid *thread_pid;
    struct hlist_node pid_links[4];
    const struct cred *real_cred;
    char comm[16];
    struct fs_struct *fs;
    struct files_struct *files;
    struct signal_struct *signal;
    struct css_set *cgroups;
    struct task_io_accounting ioac;
    struct task_exec_state *exec_state;
};

/* Before Linux 5.14. */
struct task_struct___old {
    long state;
};

/* Linux 6.18 wrapped the mm's flags in a struct. */
struct mm_struct___wrapped {
    struct {
        char unused;
    } flags;
};

struct vm_fault {
    struct vm_area_struct *vma;
    unsigned long pgoff, address;
};

struct in6_addr {
    char unused;
};

struct sock_common {
    __u32 skc_daddr, skc_rcv_saddr;
    __u16 skc_dport, skc_family;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct sock {
    struct socket *sk_socket;
};

struct socket {
    struct file *file;
    struct sock *sk;
};

struct sockaddr_un {
    char unused;
};

struct unix_address {
    int len;
    struct sockaddr_un name[1];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

struct linux_binprm {
    const char *filename;
};

struct io_kiocb {
    struct file *file;
    __u8 opcode;
    __u32 flags; /* 64 bits from Linux 6.9; the low ones are the SQE's */
    struct {
        __u64 user_data;
        __s32 res;
    } cqe;
    struct io_ring_ctx *ctx;
};

/* What an open makes of the head of its io_kiocb. */
struct io_open {
    __u32 file_slot;
};

struct io_rsrc_node {
    unsigned long file_ptr;
};

struct io_ring_ctx {
    unsigned int flags;
    __u32 *sq_array;
    struct io_uring_sqe *sq_sqes;
    unsigned int cached_sq_head, sq_entries;
    struct {
        struct {
            unsigned int nr;
            struct io_rsrc_node **nodes;
        } data;
    } file_table;
    struct {
        struct {
            struct io_kiocb *head;
        } link;
    } submit_state;
};

/* Before Linux 6.13 registered files were an array of tagged pointers. */
struct io_ring_ctx___flat {
    unsigned int nr_user_files;
    struct {
        struct io_fixed_file *files;
    } file_table;
};

/* What perf's tracepoints give a program, in place of their arguments. */

struct trace_event_raw_sys_enter {
    long id;
};

struct trace_event_raw_sys_exit {
    long id;
    long ret;
};

struct trace_event_raw_sched_process_fork {
    int child_pid;
};

struct trace_event_raw_sched_process_exec {
    __u32 __data_loc_filename;
    int old_pid;
};

struct trace_event_raw_cgroup_migrate {
    int pid;
};

struct trace_event_raw_mm_filemap_op_page_cache {
    unsigned long i_ino, index;
    __u32 s_dev;
    __u8 order;
};

struct trace_event_raw_mm_filemap_fault {
    unsigned long i_ino, index;
    __u32 s_dev;
};

struct trace_event_raw_io_uring_submit_req {
    void *req;
};

struct trace_event_raw_io_uring_complete {
    void *req;
};

#pragma clang attribute pop
