/* Snapshots of a thread's stack. Each of these runs in the thread itself. */
#pragma once

#include "images.bpf.h"
#include "python.bpf.h"

#define RING_EIGHTHS 3 /* that snapshots may fill: the rest is for the events that they explain */

/* Each thread may have a burst of snapshots, and then one in each such time. */
#define IN_CALL_COST_NS 250000ull
#define IN_CALL_BURST 64
#define SPARE_COST_NS 4000000ull
#define SPARE_BURST 16

struct stack_settings stack_settings SEC(".data.stacks") = {};

/* A snapshot's fixed part, and where the walker has left its Python part. */
struct draft {
    struct snapshot_record record;
    __u64 python_part;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_OWNERS);
    __type(key, __u32);
    __type(value, struct draft);
} drafts SEC(".maps");

static __always_inline struct draft *draft_of(__u32 owner)
{
    return bpf_map_lookup_elem(&drafts, &owner);
}

/* Sets the draft's `python_part` and `python_size`. The image has a layout. */
VERIFIED_ONCE int describe_python(__u32 serial, __u32 owner)
{
    struct image_entry *image = image_at(serial);
    struct draft *draft = draft_of(owner);

    if (image && draft)
        draft->python_part =
            walk_python(owner == SCRATCH_SAMPLE ? SCRATCH_BESIDE : owner, image, &draft->record);
    return 0;
}

static __always_inline __u64 size_with(__u64 pages)
{
    return sizeof(struct snapshot_record) + (pages ? PYTHON_PART_MAX + pages * STACK_PAGE : 0);
}

/* Each page on its own, since one that a large local variable has left untouched is missing. */
static __always_inline int send_draft(__u32 serial, __u32 owner, const __u32 room)
{
    struct process_entry *process = process_at(serial);
    struct draft *draft = draft_of(owner);
    void *ring = process ? ring_of(process) : NULL;

    if (!process || !draft || !ring)
        return false;
    __u64 flags = admission(ring, process->shard, size_with(room), PRIORITY_EVENT);
    char *bytes = flags ? bpf_ringbuf_reserve(ring, size_with(room), 0) : NULL;

    if (!bytes)
        return false;
    for (__u32 page = 0; page < room && page < draft->record.pages; page++) {
        long error =
            bpf_probe_read_user(bytes + sizeof(draft->record) + PYTHON_PART_MAX + page * STACK_PAGE,
                                STACK_PAGE, (void *)(draft->record.first_page + page * STACK_PAGE));

        draft->record.missing_pages |= ((__u64)error >> 63) << page;
    }
    __u64 python_size = *(volatile __u16 *)&draft->record.python_size;

    if (room && python_size <= PYTHON_PART_MAX)
        bpf_probe_read_kernel(bytes + sizeof(draft->record), python_size,
                              (void *)draft->python_part);
    bpf_probe_read_kernel(bytes, sizeof(draft->record), &draft->record);
    bpf_ringbuf_submit(bytes, flags);
    return true;
}

/* Room in a ring is had only in sizes that the verifier knows. */
#define SENDER(room)                                                 \
    VERIFIED_ONCE int send_##room##_pages(__u32 serial, __u32 owner) \
    {                                                                \
        return send_draft(serial, owner, room);                      \
    }
SENDER(0)
SENDER(2)
SENDER(4)
SENDER(8)
SENDER(16)
_Static_assert(STACK_PAGES == 16, "the largest sender");

/* The first thread's stack ends at its arguments, and libc ends any other's at its thread pointer.
 */
static __always_inline __u32 pages_in_use(const struct snapshot_record *record,
                                          const struct image_entry *image)
{
    __u64 to_start = image->stack_start - record->first_page;
    __u64 to_pointer = record->thread_pointer - record->first_page;
    __u64 size = to_start < to_pointer ? to_start : to_pointer;

    return size < STACK_PAGES * STACK_PAGE ? size / STACK_PAGE + 1 : STACK_PAGES;
}

/* A process may forbid looking into it after its recording has begun. */
VERIFIED_ONCE int may_see_stack(__u32 serial, __u32 audience)
{
    struct process_entry *process = process_at(serial);
    __u32 allowed = 0;

    if (process)
        foreach_place (place, audience)
            allowed |= !!may_adopt(process->places[place].recording, bpf_get_current_task())
                       << place;
    return allowed;
}

VERIFIED_ONCE int begin_draft(__u32 serial, __u32 owner, __u32 reason, __u64 now)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct process_entry *process = process_at(serial);
    struct image_entry *image = image_at(serial);
    struct draft *draft = draft_of(owner);

    if (!process || !image || !draft)
        return false;
    struct snapshot_record *record = &draft->record;

    fill_image_header(&record->image, image, task, RECORD_SNAPSHOT);
    __u32 level = BPF_CORE_READ(task, thread_pid, level);

    for (int view = 0; view < VIEWS; view++)
        record->image.header.tid[view] = id_at_level(task, process->views[view].level);
    record->own_tid = id_at_level(task, level);
    record->own_views = (process->views[0].level == level) | (process->views[1].level == level)
                                                                 << 1;
    record->taken_ns = now;
    record->reason = reason;
    record->thread_pointer = BPF_CORE_READ(task, THREAD_POINTER_FIELD);
    record->call_start_ns = record->python_size = record->missing_pages = record->pages = 0;
    return true;
}

/* Completes the draft and sends it, if any of the audience may have it and the ring has room. */
VERIFIED_ONCE int send_snapshot(__u32 serial, __u32 owner, __u64 registers)
{
    struct process_entry *process = process_at(serial);
    struct image_entry *image = image_at(serial);
    struct draft *draft = draft_of(owner);
    void *ring = process ? ring_of(process) : NULL;

    if (!process || !image || !draft || !ring || !registers ||
        !READ(task_struct, current_task(), mm))
        return false;
    struct snapshot_record *record = &draft->record;

    record->first_page = (READ(pt_regs, registers, sp) - RED_ZONE) & -(__u64)STACK_PAGE;
    record->pages = pages_in_use(record, image);
    if (ring_backlog(ring) + size_with(record->pages) >
            (__u64)RING_EIGHTHS * share_at(SHARE_OF(process->shard))->ring_eighth ||
        !(record->may_see = may_see_stack(serial, record->image.header.audience)))
        return false;
    bpf_probe_read_kernel(&record->registers, USER_REGISTERS * sizeof(__u64), (void *)registers);
    if (image->python_image == IMAGE_ID(serial, image->exec_id))
        describe_python(serial, owner);
    return record->pages <= 2   ? send_2_pages(serial, owner)
           : record->pages <= 4 ? send_4_pages(serial, owner)
           : record->pages <= 8 ? send_8_pages(serial, owner)
                                : send_16_pages(serial, owner);
}

static __always_inline bool can_afford(__u64 *paid_until_ns, __u64 now, __u64 cost_ns, __u64 burst)
{
    if (*paid_until_ns > now + burst * cost_ns)
        return false;
    *paid_until_ns = (*paid_until_ns > now ? *paid_until_ns : now) + cost_ns;
    return true;
}

/* When the file call that the thread is in, or is just leaving, began; or 0. */
static __always_inline __u64 start_of_file_call(const struct schedule *schedule, int nr)
{
    struct thread_entry *thread = thread_at(find_thread(schedule->host_tid));

    return thread && thread->process == schedule->process && thread->call.nr == nr &&
                   thread->call.start_ns != schedule->stacks.ended_call_ns
               ? thread->call.start_ns
               : 0;
}

/* Returns whether it was sent. The scratch buffer may hold the record of a wait meanwhile. */
VERIFIED_ONCE int snapshot_thread(__u32 slot, __u32 owner, __u32 reason, __u64 now)
{
    struct schedule *schedule = schedule_at(slot);
    struct process_entry *process = settled_process();
    struct draft *draft = draft_of(owner);

    if (!schedule || !process || !draft || !audience_of(process, LAYER_STACKS) ||
        (owner == SCRATCH_SWITCH && !stack_settings.reads_in_interrupts) ||
        !take_image(process, owner + SCRATCH_BESIDE) ||
        !begin_draft(process->serial, owner, reason, now))
        return false;
    int nr = call_of_task(schedule->task, schedule->registers, 0);

    draft->record.image.header.nr = nr < 0 ? NO_CALL : nr;
    if (reason == SNAPSHOT_IN_CALL)
        draft->record.call_start_ns = start_of_file_call(schedule, nr);
    draft->record.image.header.audience = audience_of(process, LAYER_STACKS);
    if (!send_snapshot(process->serial, owner, schedule->registers))
        return false;
    schedule->stacks.shown_call_ns = draft->record.call_start_ns;
    return true;
}

static __always_inline bool wants_stacks_of_waits(const struct scheduled *thread)
{
    return thread->schedule->audience & thread->process->audiences[LAYER_STACKS];
}

static __always_inline __u64 snapshot_in_call(struct scheduled *thread, __u32 owner, __u64 now)
{
    return can_afford(&thread->schedule->stacks.calls_paid_until_ns, now, IN_CALL_COST_NS,
                      IN_CALL_BURST) &&
                   snapshot_thread(thread->slot, owner, SNAPSHOT_IN_CALL, now)
               ? now
               : 0;
}

/* For a wait inside a syscall, whose record follows. Returns the snapshot's name, or 0. */
static __always_inline __u64 stack_for_wait(struct scheduled *thread, __u32 owner)
{
    return wants_stacks_of_waits(thread) ? snapshot_in_call(thread, owner, bpf_ktime_get_ns()) : 0;
}

/*
 * It leaves the CPU outside a syscall's sleep, perhaps for long. Returns the same. Only those that
 * turn out to have been for short waits count against the thread.
 */
static __always_inline __u64 stack_on_leaving(struct scheduled *thread, __u64 now)
{
    struct thread_stacks *stacks = &thread->schedule->stacks;
    __u32 number = thread->schedule->wait.number;

    if (!wants_stacks_of_waits(thread))
        return 0;
    if (stacks->has_spare && stacks->spare_number != number)
        stacks->spares_paid_until_ns -= SPARE_COST_NS;
    stacks->spare_number = number;
    stacks->has_spare = can_afford(&stacks->spares_paid_until_ns, now, SPARE_COST_NS, SPARE_BURST);
    return stacks->has_spare && snapshot_thread(thread->slot, SCRATCH_SWITCH, SNAPSHOT_SPARE, now)
               ? now
               : 0;
}

/* Most calls leave nothing to do, and this tells so with no helper. */
static __always_inline bool may_concern_stacks(const struct scheduled *thread, int nr)
{
    return audience_of(thread->process, LAYER_STACKS) &&
           (!has_current_image(thread->process) || runs_program(nr) || may_map_code(nr) ||
            start_of_file_call(thread->schedule, nr));
}

static __always_inline void stack_on_call_exit(struct scheduled *thread, __s64 ret)
{
    struct schedule *schedule = thread->schedule;

    if (!settled_process() || !audience_of(thread->process, LAYER_STACKS) ||
        !take_image(thread->process, SCRATCH_CALL_END))
        return;
    int nr = call_of_task(schedule->task, schedule->registers, 0);

    follow_mappings(thread->process, schedule->registers, nr, ret, SCRATCH_CALL_END);
    __u64 start_ns = start_of_file_call(schedule, nr);

    if (!start_ns)
        return;
    __u64 now = bpf_ktime_get_ns();

    if (now - start_ns >= schedule->floor_ns && schedule->stacks.shown_call_ns != start_ns)
        snapshot_in_call(thread, SCRATCH_CALL_END, now);
    if (ret > -ERESTARTSYS || ret < -ERESTART_RESTARTBLOCK)
        schedule->stacks.ended_call_ns = start_ns;
}

/* The clock ticks for the recording that asks for most. Each other takes its part by chance. */
VERIFIED_ONCE int takes_sample(__u32 recording)
{
    __u64 period_ns = recording_at(recording)->sample_period_ns;

    return period_ns && (bpf_get_prandom_u32() * period_ns >> 32) < stack_settings.tick_ns;
}

static __always_inline void take_sample(bool was_in_kernel)
{
    struct process_entry *process = settled_process();
    struct draft *draft = draft_of(SCRATCH_SAMPLE);
    __u32 audience = 0;

    if (!process || !draft)
        return;
    __u32 wanting = audience_of(process, LAYER_STACKS), serial = process->serial;

    foreach_place (place, wanting)
        audience |= !!takes_sample(process->places[place].recording) << place;
    if (!audience)
        return;
    __u64 registers = registers_of(bpf_get_current_task());
    bool has_image = take_image(process, SCRATCH_SAMPLE);
    int nr = call_of_task(bpf_get_current_task(), registers, 0);

    begin_draft(serial, SCRATCH_SAMPLE, SNAPSHOT_SAMPLE, bpf_ktime_get_ns());
    draft->record.image.header.process = serial;
    draft->record.image.header.nr = nr >= 0                                   ? nr
                                    : was_in_kernel && call_in(registers) < 0 ? FAULT_CALL
                                                                              : NO_CALL;
    draft->record.image.header.audience = audience;
    if (has_image && (!was_in_kernel || stack_settings.reads_in_interrupts) &&
        send_snapshot(serial, SCRATCH_SAMPLE, registers))
        return;
    draft->record.pages = draft->record.python_size = 0;
    if (!send_0_pages(serial, SCRATCH_SAMPLE))
        count_lost_wait(process, 1);
}
