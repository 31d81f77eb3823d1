/* Which mapping holds an address. */
#pragma once

#include "access.bpf.h"

#define TREE_HEIGHT_MAX 34
#define MAPLE_HEIGHT_MAX 8
#define MAPLE_NODE_MASK 0xffull
#define MAPLE_TYPE(entry) ((entry) >> 3 & 0xf)
enum { MAPLE_LEAF = 1, MAPLE_RANGE, MAPLE_RANGE_WITH_GAPS };

/* Goes one level down from an entry of the tree. */
VERIFIED_ONCE __u64 descend_to(__u64 entry, __u64 address)
{
    if (!bpf_core_field_exists(((struct mm_struct *)0)->mm_mt))
        return 0;
    __u64 node = entry & ~MAPLE_NODE_MASK, pivot = 0;
    __u32 type = MAPLE_TYPE(entry), index = 0;
    __u32 pivots_at = FIELD_OFFSET(maple_range_64, pivot);
    __u32 slots_at = type == MAPLE_RANGE_WITH_GAPS ? FIELD_OFFSET(maple_arange_64, slot)
                                                   : FIELD_OFFSET(maple_range_64, slot);

    for (; index < (slots_at - pivots_at) / sizeof(pivot); index++) {
        bpf_probe_read_kernel(&pivot, sizeof(pivot),
                              (void *)(node + pivots_at + index * sizeof(pivot)));
        if (address <= pivot || (index && !pivot))
            break;
    }
    bpf_probe_read_kernel(&pivot, sizeof(pivot), (void *)(node + slots_at + index * sizeof(pivot)));
    return pivot;
}

/*
 * Walks the tree with no lock, so the result is checked, and may be NULL. bpf_find_vma gives up
 * whenever another thread is changing any mapping: for most faults of a threaded loader.
 */
static __always_inline struct vm_area_struct *find_area(__u64 address)
{
    struct mm_struct *mm = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm);

    if (!bpf_core_field_exists(mm->mm_mt))
        return NULL;
    __u64 entry = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
    bool is_leaf = false;

    for (int level = 0; level < MAPLE_HEIGHT_MAX && !is_leaf; level++) {
        is_leaf = MAPLE_TYPE(entry) == MAPLE_LEAF;
        entry = descend_to(entry, address);
    }
    struct vm_area_struct *area = (struct vm_area_struct *)entry;

    return BPF_CORE_READ(area, vm_mm) == mm && BPF_CORE_READ(area, vm_start) <= address &&
                   address < BPF_CORE_READ(area, vm_end)
               ? area
               : NULL;
}

/* Before Linux 6.1. As find_area, it takes no lock, and checks what it finds. */
VERIFIED_ONCE __u64 find_area_in_tree(__u64 address)
{
    struct mm_struct *mm = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm);

    if (!bpf_core_field_exists(mm->mm_rb))
        return 0;
    struct rb_node *node = BPF_CORE_READ(mm, mm_rb.rb_node);

    for (int level = 0; node && level < TREE_HEIGHT_MAX; level++) {
        struct vm_area_struct *area = (void *)node - FIELD_OFFSET(vm_area_struct, vm_rb);

        if (address < BPF_CORE_READ(area, vm_start))
            node = BPF_CORE_READ(node, rb_left);
        else if (address >= BPF_CORE_READ(area, vm_end))
            node = BPF_CORE_READ(node, rb_right);
        else
            return BPF_CORE_READ(area, vm_mm) == mm ? (__u64)area : 0;
    }
    return 0;
}

VERIFIED_ONCE __u64 area_holding(__u64 address)
{
    return (__u64)find_area(address) ?: find_area_in_tree(address);
}
