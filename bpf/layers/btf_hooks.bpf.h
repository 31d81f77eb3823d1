/* The hooks as BTF tracepoints, which cost least. */
#pragma once

#include "bpf/core/call_ends.bpf.h"
#include "bpf/core/lifecycle.bpf.h"
#include "syscalls.bpf.h"
#include "uring.bpf.h"

SEC("tp_btf/sys_enter")
int on_sys_enter(__u64 *context)
{
    __u64 ids = current_ids();
    struct process_entry *process = current_process(ids >> 32);

    if (process)
        handle_sys_enter(process, ids, (struct pt_regs *)context[0], context[1]);
    return 0;
}

SEC("tp_btf/sys_exit")
int on_sys_exit(__u64 *context)
{
    __u64 ids = current_ids();
    struct process_entry *process = current_process(ids >> 32);

    if (process) {
        handle_sys_exit(process, ids, (struct pt_regs *)context[0], context[1]);
        hand_on_call_end(context);
    }
    return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *context)
{
    handle_fork((struct task_struct *)context[1]);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *context)
{
    handle_exec(context[1], BPF_CORE_READ((struct linux_binprm *)context[2], filename));
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *context __attribute__((unused)))
{
    settle_last_page_in();
    handle_exit();
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_attach(__u64 *context)
{
    handle_cgroup_attach((struct task_struct *)context[2]);
    return 0;
}

/* The daemon points this at the tracepoint, which Linux 6.4 renamed from io_uring_submit_sqe. */
SEC("tp_btf")
int on_uring_submit(__u64 *context)
{
    return handle_uring_submit((void *)context[0]);
}

SEC("tp_btf/io_uring_complete")
int on_uring_complete(__u64 *context)
{
    return handle_uring_complete(context[1]);
}

/* It has moved from the second page to the folio in Linux 6.1, and into the flags in 6.6. */
static __always_inline __u32 order_of(__u64 folio)
{
    if (!((__u64)plain_pointer((void *)folio) >> bpf_core_enum_value(enum pageflags, PG_head) & 1))
        return 0;
    if (bpf_core_field_exists(((struct folio *)0)->_folio_order))
        return BPF_CORE_READ((struct folio *)folio, _folio_order);
    struct page *second = (struct page *)(folio + bpf_core_type_size(struct page));

    if (bpf_core_field_exists(second->compound_order))
        return BPF_CORE_READ(second, compound_order);
    return (__u64)plain_pointer(second) & 0xff;
}

static __always_inline __u64 inode_of(struct address_space *mapping)
{
    return READ(inode, READ(address_space, mapping, host), i_ino);
}

static __always_inline __u32 device_of(struct address_space *mapping)
{
    return READ(super_block, READ(inode, READ(address_space, mapping, host), i_sb), s_dev);
}

/* It is given a folio, or before Linux 5.17 a page. In both, the index follows the mapping. */
SEC("?tp_btf/mm_filemap_add_to_page_cache")
int on_new_pages(__u64 *context)
{
    struct subject subject;

    if (!may_page_in(&subject))
        return 0;
    __u64 folio = (__u64)plain_pointer(context);
    struct address_space *mapping = READ(page, folio, mapping);

    add_pages(&subject, inode_of(mapping), device_of(mapping),
              (__u64)plain_pointer((void *)folio + FIELD_OFFSET(page, mapping) + sizeof(mapping)),
              order_of(folio));
    return 0;
}

SEC("?tp_btf/mm_filemap_fault")
int on_file_fault(__u64 *context)
{
    struct address_space *mapping = (struct address_space *)context[0];
    struct subject subject;

    if (find_pager(&subject))
        begin_file_fault(&subject, inode_of(mapping), device_of(mapping), context[1]);
    return 0;
}

SEC("?tp_btf/mm_filemap_map_pages")
int on_pages_mapped(__u64 *context __attribute__((unused)))
{
    handle_pages_mapped();
    return 0;
}
