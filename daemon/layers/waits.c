/* The waits layer. It also keeps the schedules of a process that has only the stacks layer. */
#include "waits.h"

#include "daemon/capture/trailer.h"
#include "daemon/kernel/scheduler.h"
#include "daemon/recording/deliver.h"
#include "layer.h"
#include "lib/base/proc.h"
#include "look.h"
#include "wait_event.h"
#include "wait_site.h"

#include <fcntl.h>

#define BOTH_LAYERS (LAYER_BIT(WAITS) | LAYER_BIT(STACKS))
#define INTERVAL_NS (250 * NS_PER_MS)
#define PROCESS_INTERVAL_NS NS_PER_SECOND

struct watch {
    struct thread_times *threads;
    uint32_t threads_begun;
    bool has_scanned, has_surveyed;
    uint8_t audience;  /* of the interval under way */
    uint8_t concluded; /* the places that want no more */
    uint64_t next_interval_ns, next_process_ns;
    struct thread_measures quota; /* as its last busy thread had it */
    uint64_t resident_bytes, throttled_ns, cpu_quota_ns;
};

/* The places that have had one of those layers. */
static uint8_t places_with(const struct process *process, uint16_t layers)
{
    uint8_t places = 0;

    for (int place = 0; place < PLACES; place++)
        places |= !!(LOAD(process->entry->places[place].layers_ever) & layers) << place;
    return places;
}

static struct watch *watch_of(struct process *process)
{
    void **state = &process->layer_state[LAYER_WAITS];

    if (!*state && scheduler_object() && places_with(process, BOTH_LAYERS))
        *state = memset(allowance_take(&process->share->memory, sizeof(struct watch)), 0,
                        sizeof(struct watch));
    return *state;
}

static uint8_t open_places(struct process *process, struct watch *watch, uint16_t layers)
{
    const struct process_entry *entry = process->entry;

    watch->concluded &=
        ~(LOAD(entry->audiences[LAYER_WAITS]) | LOAD(entry->audiences[LAYER_STACKS]));
    return places_with(process, layers) & process->audience & ~watch->concluded;
}

static uint8_t unpaused(const struct process *process, uint8_t audience)
{
    return audience & process->audience & ~AUDIENCE_OF_FLAGS(LOAD(process->entry->paused.any));
}

static void meet_threads(struct process *process, struct watch *watch)
{
    uint32_t begun = scheduler_threads_begun(process->serial);
    struct thread_times *thread;

    if (watch->has_scanned && begun == watch->threads_begun)
        return;
    watch->has_scanned = true;
    watch->threads_begun = begun;
    for (unsigned slot = 0; (slot = scheduler_next_slot(process->serial, slot)) < SCHEDULE_SLOTS;
         slot++) {
        TABLE_FIND(watch->threads, slot, thread);
        if (!thread) {
            thread = thread_times_new(&process->share->memory, slot);
            TABLE_ADD(watch->threads, slot, thread);
        }
    }
}

static void part_with_thread(struct process *process, struct watch *watch,
                             struct thread_times *thread)
{
    scheduler_forget(thread->slot);
    HASH_DEL(watch->threads, thread);
    thread_times_free(&process->share->memory, thread);
}

static void part_with_threads(struct process *process, struct watch *watch)
{
    meet_threads(process, watch);
    while (watch->threads)
        part_with_thread(process, watch, watch->threads);
    watch->has_surveyed = false;
}

static void watch_thread(int task, pid_t tid __attribute__((unused)), void *process)
{
    scheduler_watch(task, ((struct process *)process)->serial);
}

/* Its /proc/PID, if the owner of one of those recordings may look into it. */
static int open_for(struct process *process, uint8_t audience)
{
    int proc = -ESRCH;

    foreach_place (place, audience)
        if (proc < 0)
            proc = kernel_open_process(process->entry, process->members[place]->recording->serial);
    return proc;
}

/* A thread that sleeps for good, or has a CPU to itself, passes no hook. */
static void survey_threads(struct process *process, struct watch *watch, uint8_t audience)
{
    if (watch->has_surveyed)
        return;
    AUTO_CLOSE int proc = open_for(process, audience);

    proc_each_thread(proc, watch_thread, process);
    watch->has_surveyed = proc >= 0 || !unpaused(process, audience);
}

static void write_process(struct process *process, struct watch *watch, uint64_t time_ns)
{
    const struct thread_measures *quota = &watch->quota;
    uint8_t audience = unpaused(process, watch->audience);
    AUTO_CLOSE int proc = open_for(process, audience);
    uint64_t bytes = proc_resident_bytes(proc);

    bool is_same = bytes == watch->resident_bytes && quota->throttled_ns == watch->throttled_ns &&
                   quota->cpu_quota_ns == watch->cpu_quota_ns;

    /* A flight recorder forgets what it was told. */
    foreach_place (place, is_same ? audience : 0)
        if (!process->members[place]->recording->keeper)
            audience &= ~(1 << place);
    if (!bytes || (is_same && !audience))
        return;
    const struct arg args[] = {
        INTEGER_ARG("resident_bytes", watch->resident_bytes = bytes),
        INTEGER_ARG("cpu_quota_ns", watch->cpu_quota_ns = quota->cpu_quota_ns),
        INTEGER_ARG("cpu_period_ns", quota->cpu_period_ns),
        INTEGER_ARG("throttled_ns", watch->throttled_ns = quota->throttled_ns),
        INTEGER_ARG("throttled_periods", quota->throttled_periods),
    };
    const struct event event = {
        .name = "process",
        .category = "WAIT",
        .kind = EVENT_COUNTER,
        .layer = LAYER_WAITS,
        .traits = EVENT_IS_THREADS,
        .tid = {process->entry->views[0].pid, process->entry->views[1].pid},
        .start_ns = time_ns,
        .end_ns = time_ns,
        .args = args,
        .arg_count = quota->cpu_quota_ns ? ARRAY_SIZE(args) : 1,
    };

    deliver_event(process, audience, &event);
}

static void write_times(struct process *process, struct watch *watch, bool is_due)
{
    struct thread_times *thread, *following;
    struct schedule schedule;

    meet_threads(process, watch);
    HASH_ITER (hh, watch->threads, thread, following) {
        uint32_t version = thread->version;
        bool was_read = thread->is_read;
        bool is_alive = thread_times_write(process, unpaused(process, watch->audience), thread,
                                           now_ns(), is_due, &schedule);

        if (is_alive && (!was_read || version != thread->version || !schedule.state))
            watch->quota = schedule.measures;
        /* An interval after its end, since its last wait may still be in the ring. */
        if (!is_alive && watch->threads &&
            (schedule.state != THREAD_ENDED || (was_read && version == thread->version)))
            part_with_thread(process, watch, thread);
    }
}

static void tend(struct process *process, uint64_t time_ns)
{
    struct watch *watch = watch_of(process);
    uint8_t watchers = watch ? open_places(process, watch, BOTH_LAYERS) : 0;

    if (!watchers || process->ending) /* it may linger for its stacks */
        return;
    uint8_t audience = open_places(process, watch, LAYER_BIT(WAITS));

    /* A recording that comes later begins with a fresh interval. */
    if (watch->has_surveyed && (audience & ~watch->audience)) {
        struct thread_times *thread;

        write_times(process, watch, true);
        for (thread = watch->threads; thread; thread = thread->hh.next)
            thread->introduced &= watch->audience;
        watch->resident_bytes = watch->next_process_ns = 0;
        watch->has_surveyed = false;
    }
    watch->audience = audience;
    survey_threads(process, watch, watchers);
    if (time_ns < watch->next_interval_ns)
        return;
    write_times(process, watch, false);
    watch->next_interval_ns = time_ns + INTERVAL_NS;
    if (time_ns >= watch->next_process_ns) {
        write_process(process, watch, time_ns);
        watch->next_process_ns = time_ns + PROCESS_INTERVAL_NS;
    }
}

static int read_wait(struct process *process, const void *bytes, size_t size)
{
    const struct wait_record *record = bytes;
    struct trailer trailer = trailer_of(record, size, sizeof(*record));
    struct watch *watch = watch_of(process);
    struct thread_times *thread = NULL;
    struct target target;
    const struct wait_facts facts = {&record->wait, &record->site, trailer.at,
                                     &target,       false,         NULL};

    trailer_skip_path(&trailer, &record->site.target.path);
    if (trailer.left < 0)
        return -EINVAL;
    int result = site_find_file(process, &record->site, facts.bytes, &target);
    CLEANUP(file_drop) struct file *file __attribute__((unused)) = target.file;
    uint8_t audience = record->header.audience;

    if (result)
        return result;
    if (watch) {
        audience &= open_places(process, watch, LAYER_BIT(WAITS));
        meet_threads(process, watch);
        TABLE_FIND(watch->threads, record->slot, thread);
    }
    if (thread) {
        audience &= ~thread->has_last_wait;
        thread->last_wait = record->wait.number;
    }
    wait_deliver(process, audience, thread, record->header.tid, &facts);
    return 0;
}

/* The wait that is under way, or that has ended too late for its record to have been read. */
static bool take_last_wait(const struct thread_times *thread, const struct schedule *schedule,
                           uint64_t end_ns, struct wait *wait)
{
    *wait = schedule->wait;
    wait->flags |= schedule->is_clipped * WAIT_CLIPPED;
    if (schedule->state == THREAD_SLEEPING)
        wait->woken_ns = wait->resumed_ns = end_ns;
    else if (schedule->state == THREAD_RUNNABLE)
        wait->resumed_ns = end_ns;
    return schedule->state == THREAD_SLEEPING || schedule->state == THREAD_RUNNABLE ||
           (schedule->state == THREAD_RUNNING && wait->number != thread->last_wait);
}

/* Leaves out the parts that would be summed, and the stack that would be waited for. */
static void trim_for_preview(struct wait *wait, const struct schedule *schedule, uint64_t least_ns)
{
    if (schedule->state != THREAD_SLEEPING && wait->woken_ns - wait->asleep_ns < least_ns)
        wait->asleep_ns = wait->woken_ns;
    if (schedule->state == THREAD_RUNNING && wait->resumed_ns - wait->woken_ns < least_ns)
        wait->resumed_ns = wait->woken_ns;
    wait->stack_ns = 0;
}

static void write_last_wait(struct process *process, uint8_t audience, int proc,
                            struct thread_times *thread, struct sleeper *sleepers, bool is_preview)
{
    struct schedule schedule;
    struct thread_look look;
    struct sleeper *sleeper;
    struct target target;
    struct wait wait;

    scheduler_read(thread->slot, &schedule);
    if (!take_last_wait(thread, &schedule, process_end_ns(process), &wait))
        return;
    /* If it began after the stop, the one before it is the last, and may still be in the ring. */
    foreach_place (place, audience &= ~thread->has_last_wait)
        if (wait.asleep_ns >= LOAD(process->members[place]->recording->stop_ns))
            audience &= ~(1 << place);
    if (!audience)
        return;
    if (is_preview)
        trim_for_preview(&wait, &schedule,
                         process->members[__builtin_ctz(audience)]->recording->min_wait_ns);
    else
        thread->has_last_wait |= audience;
    struct wait_facts facts = {&wait,
                               &(struct wait_site){.nr = wait.nr},
                               NULL,
                               &target,
                               schedule.state != THREAD_RUNNING && !LOAD(process->entry->fate),
                               NULL};
    AUTO_CLOSE int task = proc_open_thread(proc, schedule.daemon_tid);
    uint32_t version = schedule.version;

    if (schedule.state == THREAD_SLEEPING && !look_at_thread(task, -1, &look) &&
        (scheduler_read(thread->slot, &schedule), schedule.version == version)) {
        TABLE_FIND(sleepers, schedule.daemon_tid, sleeper);
        bool is_same =
            sleeper && sleeper->process == process->serial && sleeper->switches == look.switches;

        facts.site = is_same ? &sleeper->site : &look.site;
        facts.bytes = is_same ? sleeper->path : look.path;
        facts.live = is_same ? &sleeper->live : NULL;
    }
    site_find_file(process, facts.site, facts.bytes, &target);
    wait_deliver(process, audience, thread, schedule.tid, &facts);
    file_drop(&target.file);
}

/* Returns those of the audience that had yet to conclude. */
static uint8_t write_last_waits(struct process *process, struct watch *watch, uint8_t audience,
                                struct sleeper *sleepers)
{
    if (!watch || !(audience &= open_places(process, watch, BOTH_LAYERS)))
        return 0;
    uint8_t waiting = unpaused(process, audience & open_places(process, watch, LAYER_BIT(WAITS)));
    bool has_ended = LOAD(process->entry->fate);
    AUTO_CLOSE int proc = has_ended ? -1 : open_for(process, waiting);

    if (!watch->has_surveyed)
        watch->audience = open_places(process, watch, LAYER_BIT(WAITS));
    survey_threads(process, watch, has_ended ? 0 : audience);
    meet_threads(process, watch);
    for (struct thread_times *thread = watch->threads; waiting && thread; thread = thread->hh.next)
        write_last_wait(process, waiting, proc, thread, sleepers, false);
    return audience;
}

void waits_conclude(struct member *member, void *sleepers)
{
    write_last_waits(member->process, watch_of(member->process), 1 << member->place, sleepers);
}

void waits_preview(struct member *stand_in, struct sleeper *sleepers)
{
    struct process *process = stand_in->process;
    struct watch *watch = watch_of(process);
    uint8_t audience = watch ? unpaused(process, watch->audience & 1 << stand_in->place) : 0;

    if (!audience || LOAD(process->entry->fate))
        return;
    AUTO_CLOSE int proc = open_for(process, audience);

    meet_threads(process, watch);
    for (struct thread_times *thread = watch->threads; thread; thread = thread->hh.next)
        write_last_wait(process, audience, proc, thread, sleepers, true);
}

static void bring_up_to_date(struct process *process)
{
    struct watch *watch = watch_of(process);

    if (watch->has_surveyed && !process->ending)
        write_times(process, watch, true);
}

static void settle(struct process *process, uint8_t audience)
{
    struct watch *watch = watch_of(process);
    struct schedule schedule;

    if (!(audience = write_last_waits(process, watch, audience, NULL)))
        return;
    for (struct thread_times *thread = watch->threads; thread; thread = thread->hh.next) {
        thread_times_write(process, unpaused(process, watch->audience), thread,
                           process_end_ns(process), true, &schedule);
        thread->introduced &= ~audience;
        thread->has_last_wait &= ~audience;
    }
    watch->concluded |= audience;
    watch->audience &= ~audience;
    if (!(places_with(process, BOTH_LAYERS) & process->audience & ~watch->concluded))
        part_with_threads(process, watch);
}

static void forget(struct process *process)
{
    struct watch *watch = process->layer_state[LAYER_WAITS];

    part_with_threads(process, watch);
    allowance_give_back(&process->share->memory, watch, sizeof(*watch));
}

static int attach(void)
{
    return scheduler_acquire(false);
}

const struct layer waits_layer = {
    .attach = attach,
    .detach = scheduler_release,
    .readers = {{RECORD_WAIT, sizeof(struct wait_record), read_wait}},
    .tend = tend,
    .settle = settle,
    .bring_up_to_date = bring_up_to_date,
    .forget = forget,
};
