/*
 * Page faults on mapped files, between two of perf's software events. These programs need
 * bpf_find_vma, of Linux 5.17, and are attached only while a recording wants the layer.
 */
#pragma once

#include "bpf/core/call_entry.bpf.h"

#define VM_EXEC 4

/* struct bpf_perf_event_data */
struct fault_context {
    __u64 registers[USER_REGISTERS];
    __u64 period;
    __u64 address;
};

struct faulted_mapping {
    __u64 file;
    __u64 start;
    __u64 first_page;
};

static __always_inline bool find_faulting(struct subject *subject)
{
    __u64 ids = current_ids();

    subject->process = current_process(ids >> 32);
    if (!subject->process || !audience_of(subject->process, LAYER_FAULTS))
        return false;
    return find_subject(subject, ids) || begin_subject(subject);
}

SEC("perf_event")
int on_fault(struct fault_context *context __attribute__((unused)))
{
    struct subject subject;

    if (find_faulting(&subject))
        subject.thread->fault_start_ns = bpf_ktime_get_ns();
    return 0;
}

/* Code is no data. */
static __always_inline long note_mapping(struct task_struct *task __attribute__((unused)),
                                         struct vm_area_struct *area,
                                         struct faulted_mapping *mapping)
{
    mapping->file =
        BPF_CORE_READ(area, vm_flags) & VM_EXEC ? 0 : (__u64)BPF_CORE_READ(area, vm_file);
    mapping->start = BPF_CORE_READ(area, vm_start);
    mapping->first_page = BPF_CORE_READ(area, vm_pgoff);
    return 0;
}

static __always_inline bool submit_fault(struct subject *subject, __u32 major, __s64 offset,
                                         __u64 end_ns)
{
    __u64 file_id = subject->thread->call.target[0].file_id, flags = 0;
    struct fault_record *record =
        file_id == UNANNOUNCED ? NULL : reserve_event(subject, sizeof(*record), &flags);

    if (!record)
        return false;
    fill_header(&record->header, subject, RECORD_FAULT);
    record->major = major;
    record->start_ns = subject->thread->fault_start_ns ?: end_ns;
    record->end_ns = end_ns;
    record->file_id = file_id;
    record->offset = offset;
    bpf_ringbuf_submit(record, flags);
    return true;
}

static __always_inline int finish_fault(__u64 address, __u32 major)
{
    struct faulted_mapping mapping = {};
    struct subject subject;

    if (!find_faulting(&subject) || subject.thread->call.state != STATE_IDLE)
        return 0;
    __u64 end_ns = bpf_ktime_get_ns();
    struct call_target *target = &subject.thread->call.target[0];
    struct vm_area_struct *area = find_area(address);

    if (area)
        note_mapping(NULL, area, &mapping);
    else if (bpf_find_vma(bpf_get_current_task_btf(), address, note_mapping, &mapping, 0) == -EBUSY)
        count_loss(&subject, 1, end_ns);
    if (!mapping.file)
        return 0;
    begin_hook(&subject, SCRATCH_FAULT, audience_of(subject.process, LAYER_FAULTS));
    target->file = mapping.file;
    identify_file(subject.slot, 0, 0, LOOKUP_KNOWN);
    __s64 offset = (((address - mapping.start) / settings.page_size) + mapping.first_page) *
                   settings.page_size;

    if (is_wanted(&subject, target->file_id) && !submit_fault(&subject, major, offset, end_ns))
        count_loss(&subject, 1, end_ns);
    return 0;
}

SEC("perf_event")
int on_minor_fault(struct fault_context *context)
{
    return finish_fault(context->address, false);
}

SEC("perf_event")
int on_major_fault(struct fault_context *context)
{
    return finish_fault(context->address, true);
}
