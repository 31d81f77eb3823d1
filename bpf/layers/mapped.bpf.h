/*
 * What mapped files take from storage. A page-in lasts from the start of a fault that finds no page
 * until that page is there, or spans a call such as madvise. No hook here sees an anonymous fault,
 * unless the kernel is older than the tracepoints on faults in files, of Linux 6.12.
 */
#pragma once

#include "faults.bpf.h"
#include "task_states.bpf.h"

#define VM_WRITE 2
#define VM_SHARED 8
#define FAULT_DEPTH_MAX 640 /* words of the kernel's stack, for a fault that is inside a call */
#define ADVISED_AREAS_MAX 64
#define SEGMENTS_BEFORE_MAX 3

/* The kernel counts a fault as it ends, so this tells one fault of a thread from its next. */
static __always_inline __u32 faults_ended(void)
{
    return READ(task_struct, current_task(), min_flt) + READ(task_struct, current_task(), maj_flt);
}

static __always_inline __u32 sleeps_begun(void)
{
    return READ(task_struct, current_task(), nvcsw);
}

static __always_inline int current_call(void)
{
    return call_in(registers_of(bpf_get_current_task()));
}

static __always_inline bool is_under_way(const struct page_in *page_in)
{
    return page_in->state == PAGE_IN_BY_CALL ||
           (page_in->state && page_in->faults == faults_ended());
}

/* Inside a call, which may be an exec, a new program is not judged. */
static __always_inline bool find_paging_process(struct subject *subject)
{
    struct process_entry *process = subject->process = find_process(current_ids() >> 32);

    return process &&
           (is_as_checked(process) || (current_call() < 0 && review_process(process->serial))) &&
           audience_of(process, LAYER_MAPPED);
}

static __always_inline bool find_pager(struct subject *subject)
{
    return find_paging_process(subject) &&
           (find_subject(subject, current_ids()) || begin_subject(subject));
}

static __always_inline void begin_page_in(struct page_in *page_in, enum page_in_state state)
{
    page_in->state = state;
    page_in->is_named = false;
    page_in->start_ns = page_in->filled_ns = bpf_ktime_get_ns();
    page_in->faults = faults_ended();
    page_in->sleeps = sleeps_begun();
    page_in->fetched_before = bytes_fetched();
    page_in->filled = page_in->address = page_in->inode = page_in->file_id = 0;
}

static __always_inline __s64 take_bytes(struct thread_entry *thread)
{
    struct page_in *page_in = &thread->page_in;
    __u64 fetched = bytes_fetched() - page_in->fetched_before;

    /* A hole fills pages and fetches nothing, and the file's own metadata is no part of it. */
    if (fetched > page_in->filled)
        fetched = page_in->filled;
    /* No byte counts twice, if this is a read into a mapping. */
    if (thread->call.state == STATE_IN_FLIGHT && thread->call.storage_bytes >= 0 &&
        !(thread->call.target[0].file_id & FILE_IS_UNCOUNTED))
        thread->call.storage_bytes += fetched;
    return page_in->file_id & FILE_IS_UNCOUNTED ? page_in->filled : fetched;
}

static __always_inline bool submit_page_in(struct subject *subject, __u64 bytes, __u64 end_ns)
{
    const struct page_in *page_in = &subject->thread->page_in;
    __u64 flags = 0;
    struct page_in_record *record =
        page_in->file_id == UNANNOUNCED ? NULL : reserve_event(subject, sizeof(*record), &flags);

    if (!record)
        return false;
    fill_header(&record->header, subject, RECORD_PAGE_IN);
    record->nr = page_in->nr;
    record->start_ns = page_in->start_ns;
    record->end_ns = end_ns;
    record->file_id = page_in->file_id;
    record->offset = page_in->index * settings.page_size;
    record->storage_bytes = bytes;
    bpf_ringbuf_submit(record, flags);
    return true;
}

/* One whose end no hook saw is taken to have ended with its last page. */
VERIFIED_ONCE int end_page_in(__u32 slot, __u32 ends_now)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return 0;
    struct thread_entry *thread = subject.thread;
    struct page_in *page_in = &thread->page_in;
    __u8 audience = thread->audience;

    page_in->state = NO_PAGE_IN;
    if (!page_in->is_named)
        return 0;
    __u64 bytes = take_bytes(thread);

    thread->audience = audience_of(subject.process, LAYER_MAPPED);
    if (thread->audience && (bytes || !page_in->filled) && is_wanted(&subject, page_in->file_id) &&
        !submit_page_in(&subject, bytes, ends_now ? bpf_ktime_get_ns() : page_in->filled_ns))
        count_loss(&subject, 1, page_in->start_ns);
    thread->audience = audience;
    return 0;
}

/* As a call or the thread ends, or the next fault begins. */
static __always_inline void settle_page_in(struct subject *subject)
{
    if (subject->thread->page_in.state)
        end_page_in(subject->slot, is_under_way(&subject->thread->page_in));
}

static __always_inline void settle_last_page_in(void)
{
    struct subject subject = {.process = find_process(current_ids() >> 32)};

    if (subject.process && is_as_checked(subject.process) && find_subject(&subject, current_ids()))
        settle_page_in(&subject);
}

VERIFIED_ONCE int maps_inode(__u64 address, __u64 inode, __u32 device)
{
    struct inode *host = BPF_CORE_READ((struct vm_area_struct *)address, vm_file, f_mapping, host);

    return host && BPF_CORE_READ(host, i_ino) == inode &&
           BPF_CORE_READ(host, i_sb, s_dev) == device;
}

/* The mapping of that inode, if `candidate` is a struct vm_fault that names one. */
VERIFIED_ONCE __u64 area_of_fault_at(__u64 candidate, __u64 inode, __u32 device)
{
    struct vm_fault *fault = (struct vm_fault *)candidate;
    __u64 area = (__u64)BPF_CORE_READ(fault, vma);

    if ((__s64)area >= 0)
        return 0;
    __u64 address = BPF_CORE_READ(fault, address);

    return (__s64)address > 0 && !(address % settings.page_size) &&
                   maps_inode(area, inode, device) && area_holding(address) == area
               ? area
               : 0;
}

/* The tracepoints name no mapping, but the fault's own description is on the kernel's stack. */
VERIFIED_ONCE __u64 find_faulted_area(__u64 inode, __u32 device)
{
    __u64 registers = registers_of(bpf_get_current_task()), area = 0;

    for (int word = 1; registers && !area && word <= FAULT_DEPTH_MAX; word++)
        area = area_of_fault_at(registers - word * 8, inode, device);
    return area;
}

/* One madvise may cover several mappings. */
VERIFIED_ONCE __u64 find_advised_area(__u64 inode, __u32 device)
{
    __u64 address = read_argument(registers_of(bpf_get_current_task()), 1);

    for (int i = 0; i < ADVISED_AREAS_MAX; i++) {
        __u64 area = area_holding(address);

        if (!area || maps_inode(area, inode, device))
            return area;
        address = BPF_CORE_READ((struct vm_area_struct *)area, vm_end);
    }
    return 0;
}

/* A program's constants and variables lie beside its code, in mappings of the same file. */
VERIFIED_ONCE int is_of_program(__u64 address)
{
    struct vm_area_struct *area = (struct vm_area_struct *)address;
    struct file *file = BPF_CORE_READ(area, vm_file);

    if (BPF_CORE_READ(area, vm_flags) & VM_EXEC)
        return true;
    area = (struct vm_area_struct *)(area_holding(BPF_CORE_READ(area, vm_end)) ?: address);
    if (BPF_CORE_READ(area, vm_file) != file)
        area = (struct vm_area_struct *)address;
    for (int i = 0; i <= SEGMENTS_BEFORE_MAX + 1 && BPF_CORE_READ(area, vm_file) == file; i++) {
        if (BPF_CORE_READ(area, vm_flags) & VM_EXEC)
            return true;
        area = (struct vm_area_struct *)area_holding(BPF_CORE_READ(area, vm_start) - 1);
    }
    return false;
}

/* Returns the file, if that should be looked up. Without a mapping, the page-in is lost. */
VERIFIED_ONCE __u64 describe_page_in(__u32 slot, __u64 address)
{
    struct vm_area_struct *area = (struct vm_area_struct *)address;
    struct thread_entry *thread = thread_at(slot);

    if (!thread)
        return 0;
    struct page_in *page_in = &thread->page_in;

    page_in->is_named = true;
    page_in->nr = current_call();
    page_in->file_id = area ? NOT_A_FILE : UNANNOUNCED;
    if (page_in->address)
        page_in->index = (page_in->address - BPF_CORE_READ(area, vm_start)) / settings.page_size +
                         BPF_CORE_READ(area, vm_pgoff);
    return area && !is_of_program(address) ? (__u64)BPF_CORE_READ(area, vm_file) : 0;
}

/* A call may be in flight, so what this borrows of the thread's entry is put back. */
VERIFIED_ONCE int name_page_in(__u32 slot, __u64 area)
{
    __u64 file = describe_page_in(slot, area);
    struct subject subject;

    if (!file || !subject_at(&subject, slot))
        return 0;
    struct thread_entry *thread = subject.thread;
    __u8 audience = thread->audience;

    thread->page_in.lent = thread->call.target[1];
    begin_hook(&subject, SCRATCH_FAULT, audience_of(subject.process, LAYER_MAPPED));
    thread->call.target[1].file = file;
    identify_file(slot, 1, 0, LOOKUP_KNOWN);
    thread->page_in.file_id = thread->call.target[1].file_id;
    thread->call.target[1] = thread->page_in.lent;
    thread->audience = audience;
    return 0;
}

static __always_inline bool fills_mappings(int nr)
{
    return nr == NR_MADVISE || nr == NR_MMAP || nr == NR_MREMAP || nr == NR_MLOCK ||
           nr == NR_MLOCK2 || nr == NR_MLOCKALL;
}

#define OTHER_PAGES 1 /* no mapping's: those that a write dirties, or the file system's own */

/* The mapping that new pages are for, or 0 if it cannot be found. Begins a page-in if need be. */
VERIFIED_ONCE __u64 claim_pages(__u32 slot, __u64 inode, __u32 device, __u64 index)
{
    struct subject subject;

    if (!subject_at(&subject, slot))
        return OTHER_PAGES;
    struct page_in *page_in = &subject.thread->page_in;
    __u64 area;

    if (page_in->state != PAGE_IN_BY_CALL && is_under_way(page_in)) {
        if (!page_in->address)
            return page_in->inode == inode && page_in->device == device
                       ? find_faulted_area(inode, device)
                       : OTHER_PAGES;
        area = area_holding(page_in->address);
        return !area || maps_inode(area, inode, device) ? area : OTHER_PAGES;
    }
    int nr = current_call();

    /* Outside any call, this is a fault that began before the recording. */
    if (nr >= 0 && !fills_mappings(nr))
        return OTHER_PAGES;
    area = nr == NR_MADVISE ? find_advised_area(inode, device) : find_faulted_area(inode, device);
    if (!area)
        return OTHER_PAGES;
    settle_page_in(&subject);
    begin_page_in(page_in, nr < 0 ? PAGE_IN_BY_FAULT : PAGE_IN_BY_CALL);
    page_in->index = index;
    return area;
}

/* Whether pages that have just entered the cache may be for a mapping. */
static __always_inline bool may_page_in(struct subject *subject)
{
    if (!find_paging_process(subject))
        return false;
    if (!find_subject(subject, current_ids()) && !begin_subject(subject)) {
        if (current_call() < 0)
            add_loss(subject->process->serial, 0, 1);
        return false;
    }
    struct call *call = &subject->thread->call;

    if (call->state != STATE_IN_FLIGHT)
        return true;
    if ((call->target[0].file_id & FILE_IS_UNCOUNTED) && spec_of(call->nr)->kind == CALL_READ)
        call->storage_bytes = HAS_ASKED_FOR_PAGES;
    return call->nr == NR_MMAP || is_under_way(&subject->thread->page_in);
}

static __always_inline void add_pages(struct subject *subject, __u64 inode, __u32 device,
                                      __u64 index, __u32 order)
{
    struct page_in *page_in = &subject->thread->page_in;

    if (!is_under_way(page_in) || !page_in->is_named || page_in->inode != inode ||
        page_in->device != device) {
        __u64 area = claim_pages(subject->slot, inode, device, index);

        if (area == OTHER_PAGES)
            return;
        page_in->inode = inode;
        page_in->device = device;
        name_page_in(subject->slot, area);
    }
    page_in->filled += (__u64)settings.page_size << order;
    page_in->filled_ns = bpf_ktime_get_ns();
}

/* Whether the fault has only slept: for pages that readahead, or another thread, had asked for. */
static __always_inline bool has_only_waited(const struct page_in *page_in)
{
    return page_in->state == PAGE_IN_BY_FAULT && !page_in->is_named &&
           page_in->sleeps != sleeps_begun();
}

/* A fault lets go of its locks to fetch or wait, and begins again. Returns whether it has. */
static __always_inline bool end_first_try(struct subject *subject)
{
    struct page_in *page_in = &subject->thread->page_in;
    bool is_retry = is_under_way(page_in);

    if (is_retry && has_only_waited(page_in))
        name_page_in(subject->slot, find_faulted_area(page_in->inode, page_in->device));
    settle_page_in(subject);
    return is_retry;
}

/* A fault in a file that found no page ready to map, or one that writes. */
static __always_inline void begin_file_fault(struct subject *subject, __u64 inode, __u32 device,
                                             __u64 index)
{
    struct page_in *page_in = &subject->thread->page_in;

    begin_page_in(page_in, end_first_try(subject) ? PAGE_IN_BY_RETRY : PAGE_IN_BY_FAULT);
    page_in->inode = inode;
    page_in->device = device;
    page_in->index = index;
}

static __always_inline bool has_page_in(void)
{
    struct thread_entry *thread = thread_at(find_thread(current_ids()));

    return thread && thread->page_in.state;
}

static __always_inline void handle_pages_mapped(void)
{
    struct subject subject;

    if (has_page_in() && find_pager(&subject))
        end_first_try(&subject);
}

/* In place of the tracepoints on faults in files. */
static __always_inline void begin_any_fault(__u64 address)
{
    struct subject subject;

    if (find_pager(&subject)) {
        settle_page_in(&subject);
        begin_page_in(&subject.thread->page_in, PAGE_IN_BY_FAULT);
        subject.thread->page_in.address = address;
    }
}

#ifdef __TARGET_ARCH_x86
/* These cost far less than perf's event. They run with interrupts off, so nothing preempts them. */
SEC("?tp_btf/page_fault_user")
int on_user_fault(__u64 *context)
{
    begin_any_fault(context[0]);
    return 0;
}

/* Not those that fetch nothing, as when one of our own programs reads a bad address. */
SEC("?tp_btf/page_fault_kernel")
int on_kernel_fault(__u64 *context)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();

    /* The helper that reads this count raises it by one. */
    if ((__s64)context[0] > 0 && BPF_CORE_READ(task, pagefault_disabled) == 1)
        begin_any_fault(context[0]);
    return 0;
}
#else
SEC("?perf_event")
int on_any_fault(struct fault_context *context)
{
    begin_any_fault(context->address);
    return 0;
}
#endif

SEC("?perf_event")
int on_fault_end(struct fault_context *context)
{
    struct subject subject;

    if (!has_page_in() || !find_pager(&subject))
        return 0;
    struct page_in *page_in = &subject.thread->page_in;
    bool is_its_end = page_in->faults + 1 == faults_ended();

    if (is_its_end && has_only_waited(page_in)) {
        __u64 area = area_holding(context->address);
        __u64 flags = BPF_CORE_READ((struct vm_area_struct *)area, vm_flags);

        /* The first write to a shared page may sleep for the journal, which fetches nothing. */
        if (area && (~flags & (VM_WRITE | VM_SHARED)))
            name_page_in(subject.slot, area);
    }
    end_page_in(subject.slot, is_its_end);
    return 0;
}
