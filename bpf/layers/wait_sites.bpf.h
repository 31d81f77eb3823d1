/* Where a thread waits: its call or fault, and the file, pipe or socket. */
#pragma once

#include "bpf/core/call_entry.bpf.h"
#include "task_states.bpf.h"

#define POLLED_MAX 64
#define FAULT_DEPTH_WORDS                                                   \
    192 /* the kernel's struct vm_fault lies within a few frames of the top \
         */

const volatile struct wait_settings wait_settings SEC(".rodata.waits") = {};

/* Every object has scratch buffers of its own. A site ends the fixed part of what is in one. */
static __always_inline struct wait_site *site_in(struct scratch *scratch)
{
    return &((struct wait_record *)scratch->bytes)->site;
}

static __always_inline void begin_site(struct scratch *scratch, __u64 task, int nr)
{
    *site_in(scratch) = (struct wait_site){.nr = nr};
    scratch->size = sizeof(struct wait_record);
    scratch->other_task = task;
}

static __always_inline struct task_struct *task_of_site(const struct scratch *scratch)
{
    return (struct task_struct *)scratch->other_task;
}

static __always_inline __u32 role_of(int nr)
{
    __u64 index = nr;

    opaque(index);
    return index < MAX_SYSCALLS ? wait_settings.roles[index] : WAITS_ON_NOTHING;
}

static __always_inline __u64 file_of_task(__u64 task, __u32 fd)
{
    __u64 file = file_at(BPF_CORE_READ((struct task_struct *)task, files), fd);

    return (__u64)plain_pointer(&file);
}

static __always_inline struct sock *socket_of(__u64 address)
{
    struct file *file = (struct file *)address;

    if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
        return NULL;
    struct socket *socket = BPF_CORE_READ(file, private_data);

    return BPF_CORE_READ(socket, sk);
}

static __always_inline void describe_unix_peer(struct wait_site *site, struct sock *socket)
{
    struct unix_sock *own = (struct unix_sock *)socket;

    if (!bpf_core_field_exists(own->peer))
        return;
    struct sock *peer = BPF_CORE_READ(own, peer);
    struct unix_address *name =
        BPF_CORE_READ((struct unix_sock *)peer, addr) ?: BPF_CORE_READ(own, addr);
    __u64 size = BPF_CORE_READ(name, len) - sizeof(__u16);

    site->peer_inode = BPF_CORE_READ(peer, sk_socket, file, f_inode, i_ino);
    opaque(size);
    if (size <= SOCKET_ADDRESS_MAX &&
        !bpf_probe_read_kernel(site->address, size,
                               (char *)name + FIELD_OFFSET(unix_address, name) + sizeof(__u16)))
        site->address_size = size;
}

static __always_inline void describe_socket(struct wait_site *site, struct sock *socket)
{
    struct sock_common *common = (struct sock_common *)socket;

    site->object = OBJECT_SOCKET;
    site->family = BPF_CORE_READ(common, skc_family);
    site->port = BPF_CORE_READ(common, skc_dport);
    if (site->family == AF_INET)
        bpf_core_read(site->address, 4, &common->skc_daddr);
    else if (site->family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr))
        bpf_core_read(site->address, 16, &common->skc_v6_daddr);
    else if (site->family == AF_UNIX)
        describe_unix_peer(site, socket);
}

VERIFIED_ONCE int describe_file(__u32 owner, __u64 address)
{
    struct scratch *scratch = scratch_of(owner);
    struct file *file = (struct file *)address;

    if (!scratch || !file)
        return 0;
    struct wait_site *site = site_in(scratch);
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    struct sock *socket = socket_of(address);

    site->inode = BPF_CORE_READ(inode, i_ino);
    site->device = BPF_CORE_READ(inode, i_sb, s_dev);
    if (socket) {
        describe_socket(site, socket);
    } else if (!(BPF_CORE_READ(file, f_path.mnt, mnt_flags) & MNT_INTERNAL)) {
        site->object = OBJECT_FILE;
        site->target.path.from_cwd = true;
        bpf_probe_read_kernel_str(site->fstype, sizeof(site->fstype),
                                  BPF_CORE_READ(inode, i_sb, s_type, name));
        append_file_walk(scratch, owner, address, &site->target.path);
        site->depth_in_mount = scratch->walk.depth_in_mount;
    } else if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFIFO) {
        site->object = OBJECT_PIPE;
    } else {
        site->object = OBJECT_ANONYMOUS;
        site->target.path.typed = append_kernel_string(
            scratch, BPF_CORE_READ(file, f_path.dentry, d_name.name), COMPONENT_MAX);
    }
    return 0;
}

/* So that it has the name that the program opened it by, if a recording knows that. */
VERIFIED_ONCE int identify_site(__u32 owner, __u64 file)
{
    struct scratch *scratch = scratch_of(owner);
    struct task_struct *task = scratch ? task_of_site(scratch) : NULL;
    struct process_entry *process = find_process(BPF_CORE_READ(task, tgid));

    if (!scratch || !process || !file)
        return 0;
    struct file_key key = {file, SHARE_OF(process->shard)};
    struct file_identity identity = identity_of(file);
    struct file_identity *known = bpf_map_lookup_elem(&files, &key);

    if (known && same_file(known, &identity))
        site_in(scratch)->target.file_id = known->id;
    return 0;
}

static __always_inline void describe_open_file(__u32 owner, __u64 file)
{
    describe_file(owner, file);
    identify_site(owner, file);
}

/* The folder that a path starts at. The path itself is the caller's to append. */
VERIFIED_ONCE int describe_folder(__u32 owner, int fd)
{
    struct scratch *scratch = scratch_of(owner);

    if (!scratch)
        return 0;
    struct task_struct *task = task_of_site(scratch);
    struct file *folder = (struct file *)file_of_task(scratch->other_task, fd);
    struct wait_site *site = site_in(scratch);

    site->object = OBJECT_FILE;
    site->target.path.from_cwd = true;
    append_walk(
        scratch, owner,
        (__u64)(folder ? BPF_CORE_READ(folder, f_path.dentry)
                       : BPF_CORE_READ(task, fs, pwd.dentry)),
        (__u64)(folder ? BPF_CORE_READ(folder, f_path.mnt) : BPF_CORE_READ(task, fs, pwd.mnt)),
        &site->target.path);
    return 0;
}

/* The file, if `candidate` is a struct vm_fault of the task's: its fields must all agree. */
VERIFIED_ONCE int describe_fault_at(__u32 owner, __u64 candidate)
{
    struct scratch *scratch = scratch_of(owner);
    struct vm_fault *fault = (struct vm_fault *)candidate;
    struct vm_area_struct *area = BPF_CORE_READ(fault, vma);

    if (!scratch || (__s64)area >= 0 ||
        BPF_CORE_READ(area, vm_mm) != BPF_CORE_READ(task_of_site(scratch), mm))
        return false;
    __u64 address = BPF_CORE_READ(fault, address), start = BPF_CORE_READ(area, vm_start);
    __u64 page = BPF_CORE_READ(fault, pgoff);

    if (address < start || address >= BPF_CORE_READ(area, vm_end) ||
        page != (address - start) / settings.page_size + BPF_CORE_READ(area, vm_pgoff))
        return false;
    site_in(scratch)->nr = IN_FAULT;
    site_in(scratch)->target.offset = page * settings.page_size;
    site_in(scratch)->argument = (__u64)BPF_CORE_READ(area, vm_file);
    return true;
}

/*
 * No hook tells of a fault that began before the recording, and one on every fault would slow the
 * whole node. So the fault's own description is sought on the stack of the task that sleeps in it.
 */
VERIFIED_ONCE int describe_fault(__u32 owner, __u64 registers)
{
    struct scratch *scratch = scratch_of(owner);

    if (!scratch || !registers)
        return 0;
    __u64 lowest = BPF_CORE_READ(task_of_site(scratch), KERNEL_SP_FIELD);

    for (int word = 1; word <= FAULT_DEPTH_WORDS && registers - word * 8 > lowest; word++)
        if (describe_fault_at(owner, registers - word * 8))
            break;
    __u64 file = site_in(scratch)->argument;

    site_in(scratch)->argument = 0;
    describe_open_file(owner, file);
    return 0;
}

/* Of the current thread's poll: the descriptor that ended it, or else its only one, or -1. */
VERIFIED_ONCE int polled_descriptor(__u64 array, __u32 count)
{
    struct {
        int fd;
        __u16 events, returned;
    } polled = {.fd = -1};

    for (__u32 i = 0; i < count && i < POLLED_MAX; i++)
        if (bpf_probe_read_user(&polled, sizeof(polled), (void *)(array + i * sizeof(polled))) ||
            polled.returned)
            return polled.returned ? polled.fd : -1;
    return count == 1 ? polled.fd : -1;
}

/* A copy to or from a socket or a pipe may have waited for either side. */
static __always_inline bool is_storage_on_both_sides(struct scratch *scratch, __u64 registers,
                                                     int fd)
{
    int other = read_argument(registers, spec_of(site_in(scratch)->nr)->target[1].fd);

    return is_storage(file_of_task(scratch->other_task, fd)) &&
           is_storage(file_of_task(scratch->other_task, other));
}

/*
 * Describes the syscall of the site. Only in the current task can a path, or poll's descriptors, be
 * read; of another, `polled_fd` says which it waits on.
 */
VERIFIED_ONCE int describe_syscall(__u32 owner, __u64 registers, int polled_fd, __u32 has_returned)
{
    struct scratch *scratch = scratch_of(owner);

    if (!scratch)
        return 0;
    struct wait_site *site = site_in(scratch);
    const volatile struct call_spec *spec = spec_of(site->nr);
    bool is_current = scratch->other_task == bpf_get_current_task();
    __u32 role = role_of(site->nr);
    int fd = spec->target[0].fd ? (int)read_argument(registers, spec->target[0].fd) : -1;
    __u64 path = spec->target[0].path ? read_argument(registers, spec->target[0].path) : 0;

    site->argument = read_argument(registers, 1);
    /* By now the descriptor may be another file's, and the path another program's memory. */
    if (spec->traits & (TRAIT_CLOSES | TRAIT_OF_PROCESS))
        return 0;
    /* A chdir has left the folder that its path starts at. */
    if ((spec->kind == CALL_CHDIR && path && is_current) ||
        (spec->kind == CALL_MMAP && (read_argument(registers, 4) & MAP_ANONYMOUS)))
        return 0;
    if (spec->kind == CALL_COPY && !is_storage_on_both_sides(scratch, registers, fd))
        return 0;
    if (path) {
        describe_folder(owner, fd);
        if (is_current && !(site->target.path.typed = append_user_string(scratch, path)))
            site->object = OBJECT_NONE;
        return 0;
    }
    if (role == WAITS_ON_FD || role == WAITS_TO_SEND)
        fd = site->argument;
    else if (role == WAITS_ON_POLL && (has_returned || read_argument(registers, 2) == 1))
        fd =
            is_current ? polled_descriptor(site->argument, read_argument(registers, 2)) : polled_fd;
    describe_open_file(owner, file_of_task(scratch->other_task, fd));
    return 0;
}

/* A slow close, as on NFS, has only the id that the core noted as it began. */
VERIFIED_ONCE int describe_close(__u32 owner)
{
    struct scratch *scratch = scratch_of(owner);
    struct task_struct *task = scratch ? task_of_site(scratch) : NULL;
    struct thread_entry *thread = thread_at(find_thread(BPF_CORE_READ(task, pid)));
    struct process_entry *process = find_process(BPF_CORE_READ(task, tgid));

    if (!scratch || !thread || !process || thread->process != process->serial ||
        !audience_of(process, LAYER_POSIX))
        return 0;
    struct wait_site *site = site_in(scratch);

    if (spec_of(site->nr)->kind == CALL_CLOSE && thread->call.nr == site->nr &&
        thread->call.args[1] == site->argument && thread->call.target[0].file_id > UNANNOUNCED) {
        site->object = OBJECT_FILE;
        site->target.file_id = thread->call.target[0].file_id;
    }
    return 0;
}
