/* Samples, and the stacks of waits and slow calls. */
#include "stacks.h"

#include "daemon/capture/trailer.h"
#include "daemon/kernel/images.h"
#include "daemon/kernel/scheduler.h"
#include "daemon/kernel/wait_calls.h"
#include "daemon/recording/deliver.h"
#include "daemon/recording/member.h"
#include "layer.h"
#include "live_stacks.h"
#include "stack_chores.h"
#include "stack_waiters.h"

#define UNWINDER_PATIENCE_NS (5 * NS_PER_SECOND)
#define SNAPSHOT_PATIENCE_NS (200 * NS_PER_MS)
#define THREADS_MAX 1024

struct thread {
    uint64_t key;
    uint32_t tid[VIEWS], own_tid;
    uint64_t pointer;
    /* Its latest snapshot but for samples. It is unwound only if an event asks for it. */
    struct chore *snapshot;
    size_t unasked_size;
    uint64_t taken_ns, call_start_ns;
    uint8_t may_see;
    struct waiter *slow_calls[2]; /* those that lack a snapshot: a copy is two events */
    UT_hash_handle hh;
};

struct stacks {
    struct chores chores;
    struct thread *threads; /* the least recently seen first */
    struct waiter *waiters;
    uint8_t own_views;
    uint8_t noted; /* the places that have had the note */
};

static struct stacks *stacks_of(struct process *process)
{
    if (!process->layer_state[LAYER_STACKS])
        process->layer_state[LAYER_STACKS] =
            memset(allowance_take(&process->share->memory, sizeof(struct stacks)), 0,
                   sizeof(struct stacks));
    return process->layer_state[LAYER_STACKS];
}

static uint8_t having_stacks(const struct process *process, uint8_t audience)
{
    foreach_place (place, audience &= process->audience)
        if (!(LOAD(process->entry->places[place].layers_ever) & LAYER_BIT(STACKS)))
            audience &= ~(1 << place);
    return audience;
}

static void drop_snapshot(struct process *process, struct thread *thread)
{
    INCREASE(process->share->memory.used, -thread->unasked_size);
    thread->unasked_size = 0;
    chore_drop(&thread->snapshot);
}

/* No snapshot is to come for them. */
static void give_up_slow_calls(struct thread *thread)
{
    for (size_t i = 0; i < ARRAY_SIZE(thread->slow_calls); i++) {
        if (thread->slow_calls[i])
            thread->slow_calls[i]->lacks_snapshot = false;
        thread->slow_calls[i] = NULL;
    }
}

static void forget_thread(struct process *process, struct stacks *stacks, struct thread *thread)
{
    HASH_DEL(stacks->threads, thread);
    give_up_slow_calls(thread);
    drop_snapshot(process, thread);
    allowance_give_back(&process->share->memory, thread, sizeof(*thread));
}

static struct thread *find_thread(struct process *process, const uint32_t tid[VIEWS])
{
    struct thread *thread;

    TABLE_FIND(stacks_of(process)->threads, (uint64_t)tid[0] << 32 | tid[1], thread);
    return thread;
}

static struct thread *see_thread(struct process *process, const uint32_t tid[VIEWS])
{
    struct stacks *stacks = stacks_of(process);
    struct thread *thread = find_thread(process, tid);

    if (thread) {
        HASH_DEL(stacks->threads, thread);
    } else {
        if (HASH_COUNT(stacks->threads) == THREADS_MAX)
            forget_thread(process, stacks, stacks->threads);
        thread = allowance_take(&process->share->memory, sizeof(*thread));
        *thread = (struct thread){.key = (uint64_t)tid[0] << 32 | tid[1], .tid = {tid[0], tid[1]}};
    }
    TABLE_ADD(stacks->threads, key, thread);
    return thread;
}

static void name_holder(const struct stacks *stacks, uint32_t own_tid, uint64_t pointer,
                        uint32_t tid[VIEWS])
{
    if (!own_tid && !pointer)
        return;
    /* A new thread may have an old one's pointer, so the last that fits counts. */
    for (const struct thread *thread = stacks->threads; thread; thread = thread->hh.next)
        if (own_tid ? thread->own_tid == own_tid : thread->pointer == pointer)
            memcpy(tid, thread->tid, sizeof(thread->tid));
    for (int view = 0; own_tid && view < VIEWS; view++)
        if (stacks->own_views >> view & 1)
            tid[view] = own_tid;
}

static void deliver_with(struct process *process, uint8_t audience, const struct event *event,
                         const struct event_stack *stack)
{
    struct event whole = *event;

    whole.stack = stack;
    deliver_event(process, audience, &whole);
}

static void deliver_unwound(struct process *process, uint8_t audience, const struct event *event,
                            const struct unwound *unwound)
{
    struct event_stack stack = {.text = unwound->text,
                                .is_cut = unwound->answer.is_cut,
                                .waits_for_gil = unwound->answer.waits_for_gil};

    name_holder(stacks_of(process), unwound->answer.holder_tid,
                unwound->answer.holder_thread_pointer, stack.gil_holder);
    deliver_with(process, audience, event, &stack);
}

static void deliver_note(struct process *process, uint8_t audience, const char *note)
{
    const struct event event = {.name = "stacks_note",
                                .category = note,
                                .kind = EVENT_METADATA,
                                .layer = LAYER_STACKS,
                                .traits = EVENT_IS_THREADS};

    deliver_event(process, audience & ~stacks_of(process)->noted, &event);
    stacks_of(process)->noted |= audience;
}

/* With its stack if that has come. */
static void deliver_waiter(struct process *process, const struct waiter *waiter, uint8_t audience)
{
    const struct chore *chore = waiter->chore;
    uint8_t served = chore && LOAD(chore->is_done) ? audience & waiter->may_see : 0;

    if (served && chore->note)
        deliver_note(process, served, chore->note);
    if (served)
        deliver_unwound(process, served, &waiter->event, &chore->unwound);
    deliver_with(process, audience & ~served, &waiter->event, &(struct event_stack){});
}

static void release(struct process *process, struct waiter *waiter, uint8_t audience)
{
    deliver_waiter(process, waiter, audience);
    if ((waiter->audience &= ~audience))
        return;
    struct thread *thread = waiter->lacks_snapshot ? find_thread(process, waiter->event.tid) : NULL;

    if (thread)
        give_up_slow_calls(thread);
    DL_DELETE(stacks_of(process)->waiters, waiter);
    waiter_free(process, waiter);
}

/* NULL if it has gone on without a stack. */
static struct waiter *hold_back(struct process *process, uint8_t audience,
                                const struct event *event)
{
    if (!has_room_for_stacks(process)) {
        deliver_with(process, audience, event, &(struct event_stack){});
        return NULL;
    }
    struct waiter *waiter = waiter_new(process, audience, event);

    DL_APPEND(stacks_of(process)->waiters, waiter);
    return waiter;
}

static void ask_for_stack(struct process *process, struct thread *thread, struct waiter *waiter)
{
    struct chores *chores = &stacks_of(process)->chores;

    if (!waiter || !thread->snapshot)
        return;
    /* Its bytes are for no other user's unwinder. */
    if (thread->unasked_size && (thread->snapshot->image.exec_id != chores->image.exec_id ||
                                 !is_same_user(&thread->snapshot->image.user, &chores->image.user)))
        return;
    waiter->chore = chore_hold(thread->snapshot);
    waiter->may_see = thread->may_see;
    if (thread->unasked_size)
        queue_add(chores->queue, chore_hold(thread->snapshot));
    INCREASE(process->share->memory.used, -thread->unasked_size);
    thread->unasked_size = 0;
}

void deliver_with_stack(struct process *process, uint8_t audience, const struct event *event,
                        uint64_t stack_ns)
{
    uint8_t wanting = having_stacks(process, audience);
    struct thread *thread = wanting && stack_ns ? find_thread(process, event->tid) : NULL;

    deliver_event(process, audience & ~wanting, event);
    if (thread && thread->taken_ns == stack_ns)
        ask_for_stack(process, thread, hold_back(process, wanting, event));
    else
        deliver_with(process, wanting, event, &(struct event_stack){});
}

/* Not inlined into the path of every call. */
__attribute__((noinline)) void deliver_call_with_stack(struct process *process, uint8_t audience,
                                                       const struct event *event)
{
    uint8_t wanting = having_stacks(process, audience);

    foreach_place (place, wanting)
        if (event->end_ns - event->start_ns < process->members[place]->recording->min_wait_ns)
            wanting &= ~(1 << place);
    deliver_event(process, audience & ~wanting, event);
    struct waiter *waiter = wanting ? hold_back(process, wanting, event) : NULL;

    if (!waiter)
        return;
    struct thread *thread = see_thread(process, event->tid);

    if (thread->call_start_ns == event->start_ns) {
        ask_for_stack(process, thread, waiter);
        return;
    }
    if (thread->slow_calls[1] ||
        (thread->slow_calls[0] && thread->slow_calls[0]->event.start_ns != event->start_ns))
        give_up_slow_calls(thread);
    thread->slow_calls[thread->slow_calls[0] != NULL] = waiter;
    waiter->lacks_snapshot = true;
}

void deliver_with_live_stack(struct process *process, uint8_t audience, const struct event *event,
                             const struct live_thread *thread)
{
    uint8_t wanting = having_stacks(process, audience);
    struct unwound unwound = {};

    if (thread)
        unwound = (struct unwound){thread->stack,
                                   {.holder_thread_pointer = thread->holder_thread_pointer,
                                    .holder_tid = thread->holder_tid,
                                    .is_cut = thread->is_cut,
                                    .waits_for_gil = thread->waits_for_gil}};
    deliver_event(process, audience & ~wanting, event);
    if (wanting)
        deliver_unwound(process, wanting, event, &unwound);
}

/* Takes over the chore, which may be NULL. */
static void take_sample(struct process *process, const struct snapshot_record *record,
                        struct chore *chore)
{
    const struct record_header *header = &record->image.header;
    const char *call = header->nr == NO_CALL
                           ? NULL
                           : wait_call_name(header->nr == FAULT_CALL ? IN_FAULT : header->nr);
    struct arg args[] = {INTEGER_ARG("weight_ns", 0), WORD_ARG("call", call)};
    const struct event event = {
        .name = "sample",
        .category = "SAMPLE",
        .layer = LAYER_STACKS,
        .traits = EVENT_IS_THREADS,
        .tid = {header->tid[0], header->tid[1]},
        .start_ns = record->taken_ns,
        .end_ns = record->taken_ns,
        .args = args,
        .arg_count = 1 + (call != NULL),
    };

    foreach_place (place, header->audience & process->audience) {
        args[0].integer = NS_PER_SECOND / (process->members[place]->recording->sample_rate ?: 1);
        struct waiter *waiter = hold_back(process, 1 << place, &event);

        if (waiter && chore) {
            waiter->chore = chore_hold(chore);
            waiter->may_see = record->may_see;
        }
    }
    if (chore)
        queue_add(stacks_of(process)->chores.queue, chore);
}

/* Takes over the chore, which may be NULL. */
static void keep_snapshot(struct process *process, struct thread *thread,
                          const struct snapshot_record *record, struct chore *chore)
{
    drop_snapshot(process, thread);
    thread->snapshot = chore;
    thread->taken_ns = record->taken_ns;
    thread->call_start_ns = record->call_start_ns;
    thread->may_see = record->may_see;
    INCREASE(process->share->memory.used, thread->unasked_size = chore ? chore->size : 0);
    for (size_t i = 0; i < ARRAY_SIZE(thread->slow_calls); i++)
        if (thread->slow_calls[i] && thread->slow_calls[i]->event.start_ns == record->call_start_ns)
            ask_for_stack(process, thread, thread->slow_calls[i]);
    if (record->reason == SNAPSHOT_IN_CALL)
        give_up_slow_calls(thread);
}

static int read_snapshot(struct process *process, const void *bytes, size_t size)
{
    const struct snapshot_record *record = bytes;
    struct stacks *stacks = stacks_of(process);
    struct thread *thread = see_thread(process, record->image.header.tid);
    struct chore *chore = record->pages && has_room_for_stacks(process) &&
                                  chores_follow(&stacks->chores, &record->image)
                              ? chore_of_snapshot(record, size)
                              : NULL;

    stacks->own_views = record->own_views;
    thread->own_tid = record->own_tid;
    thread->pointer = record->thread_pointer;
    if (record->reason == SNAPSHOT_SAMPLE)
        take_sample(process, record, chore);
    else
        keep_snapshot(process, thread, record, chore);
    return 0;
}

static void pass_on(struct process *process, enum chore_kind kind, const void *bytes, size_t size)
{
    struct chores *chores = &stacks_of(process)->chores;
    struct chore *chore = chore_new(kind, &chores->image, size);

    memcpy(chore->bytes, bytes, size);
    queue_add(chores->queue, chore);
}

static int read_image(struct process *process, const void *record,
                      size_t size __attribute__((unused)))
{
    chores_follow(&stacks_of(process)->chores, record);
    return 0;
}

static int read_mapping(struct process *process, const void *bytes, size_t size)
{
    const struct mapping_record *record = bytes;
    struct trailer trailer = trailer_of(record, size, sizeof(*record));

    trailer_skip_path(&trailer, &record->path);
    if (trailer.left < 0 || record->start >= record->end)
        return -EINVAL;
    if (chores_follow(&stacks_of(process)->chores, &record->image))
        pass_on(process, CHORE_MAPPING, record, size);
    return 0;
}

static int read_interpreter(struct process *process, const void *bytes, size_t size)
{
    const struct interpreter_record *record = bytes;

    if (!record->size || record->size > size - sizeof(*record))
        return -EINVAL;
    if (record->exec_id == stacks_of(process)->chores.image.exec_id)
        pass_on(process, CHORE_LEARN, record + 1, record->size);
    return 0;
}

static bool is_ready(const struct process *process, const struct waiter *waiter, uint64_t time_ns)
{
    if (waiter->chore)
        return LOAD(waiter->chore->is_done) || time_ns > waiter->since_ns + UNWINDER_PATIENCE_NS;
    return !waiter->lacks_snapshot ||
           (!process->parked &&
            (process->ending || time_ns > waiter->since_ns + SNAPSHOT_PATIENCE_NS));
}

static void tend(struct process *process, uint64_t time_ns)
{
    const struct process_entry *entry = process->entry;
    struct stacks *stacks = process->layer_state[LAYER_STACKS];
    struct waiter *waiter, *following;

    /* So that its interpreter has been found by the time that it wakes. */
    if (LOAD(entry->audiences[LAYER_STACKS]) && entry->was_running && !process->ending)
        kernel_watch_image(entry);
    if (!stacks)
        return;
    if (!process->ending)
        chores_tend(&stacks->chores);
    DL_FOREACH_SAFE (stacks->waiters, waiter, following)
        if (is_ready(process, waiter, time_ns))
            release(process, waiter, waiter->audience);
}

static bool holds_events(const struct process *process, uint64_t until_ns)
{
    const struct stacks *stacks = process->layer_state[LAYER_STACKS];

    for (const struct waiter *waiter = stacks->waiters; waiter; waiter = waiter->next)
        if (waiter->event.end_ns <= until_ns)
            return true;
    return false;
}

static void settle(struct process *process, uint8_t audience)
{
    struct stacks *stacks = process->layer_state[LAYER_STACKS];
    struct waiter *waiter, *following;

    if (!stacks)
        return;
    DL_FOREACH_SAFE (stacks->waiters, waiter, following)
        if (waiter->audience & audience)
            release(process, waiter, waiter->audience & audience);
    stacks->noted &= ~audience;
}

static void preview(struct process *process, uint8_t audience)
{
    struct stacks *stacks = stacks_of(process);
    uint8_t noted = stacks->noted;

    for (const struct waiter *waiter = stacks->waiters; waiter; waiter = waiter->next)
        deliver_waiter(process, waiter, waiter->audience & audience);
    stacks->noted = noted;
}

static void forget(struct process *process)
{
    struct stacks *stacks = stacks_of(process);

    settle(process, UINT8_MAX);
    while (stacks->threads)
        forget_thread(process, stacks, stacks->threads);
    chores_end(&stacks->chores);
    allowance_give_back(&process->share->memory, stacks, sizeof(*stacks));
}

static int attach(void)
{
    return scheduler_acquire(true);
}

const struct layer stacks_layer = {
    .attach = attach,
    .detach = scheduler_release,
    .readers = {{RECORD_IMAGE, sizeof(struct image_header), read_image},
                {RECORD_MAPPING, sizeof(struct mapping_record), read_mapping},
                {RECORD_SNAPSHOT, sizeof(struct snapshot_record), read_snapshot},
                {RECORD_INTERPRETER, sizeof(struct interpreter_record), read_interpreter}},
    .tend = tend,
    .holds_events = holds_events,
    .settle = settle,
    .preview = preview,
    .forget = forget,
};
