#include "shard.h"

#include "daemon/layers/table.h"
#include "daemon/meters/meters.h"
#include "daemon/pfw/tray.h"
#include "daemon/recording/deliver.h"
#include "dispatch.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define TICK_MS 20
#define CALM_TICK_MS 100 /* each wakeup finds the caches cold, and so costs much */
#define CALM_AFTER_NS (200 * NS_PER_MS)
#define LONG_PASS_NS (5 * NS_PER_MS)
#define FLUSH_AGE_NS (500 * NS_PER_MS)
#define LATE_CALLS_NS (200 * NS_PER_MS) /* a call is summed in the interval where it began */
#define TEXT_BUDGET (16 << 20)  /* for all of a shard's processes; past it, all are flushed */
#define BUSY_BACKLOG (2u << 20) /* in one tick, that is over a million reads a second */

struct shard {
    struct share *share;
    unsigned index;
    int epoll_fd, wake_fd;
    uint64_t reached_ns;
    uint64_t stirred_ns; /* when it last had a reason not to be calm */
    bool is_calm;
    bool is_held;   /* some process waits for another shard */
    bool is_behind; /* some process has more to harvest */
    struct process *processes;
    struct errand *taken;
    pthread_mutex_t mutex; /* guards the next three */
    pthread_cond_t changed;
    struct errand *errands;
    enum { RUNNING, STOPPING, STOPPED } state;
    struct process *by_slot[PROCESS_SLOTS];
};

static struct tray trays[SHARES_MAX];

static bool is_ours(const struct shard *shard, const struct process_entry *entry)
{
    return entry && entry->shard == shard->share->number * SHARE_SHARDS + shard->index;
}

/* The kernel captures processes on its own, so we meet each in its first record or in the table. */
static struct process *meet(struct shard *shard, const struct process_entry *entry)
{
    struct process *process = process_new(shard->share, entry);

    shard->stirred_ns = now_ns();
    DL_APPEND(shard->processes, process);
    return shard->by_slot[PROCESS_SLOT(entry->serial)] = process;
}

static void part_with(struct shard *shard, struct process *process)
{
    uint32_t serial = process->serial;

    DL_DELETE(shard->processes, process);
    shard->by_slot[PROCESS_SLOT(serial)] = NULL;
    dispatch_forget(process);
    kernel_release(serial);
}

static void handle_record(void *context, const void *record, size_t size)
{
    struct shard *shard = context;
    uint32_t serial = ((const struct record_header *)record)->process;
    struct process *process = shard->by_slot[PROCESS_SLOT(serial)];

    if (!process && is_ours(shard, kernel_process(serial)))
        process = meet(shard, kernel_process(serial));
    /* Otherwise the record was made as its last recording stopped. */
    if (process && process->serial == serial)
        dispatch_record(process, record, size, shard->reached_ns);
}

static bool wants_help(const struct shard *shard)
{
    const struct ring *ring = &shard->share->rings[shard->index];

    return shard->share->shard_count > 1 &&
           (shard->is_behind || ring_backlog(ring) > MIN(ring->size / 16, BUSY_BACKLOG));
}

static void drain(struct shard *shard)
{
    uint64_t reached_ns = now_ns();
    struct process *process;
    bool complete = false;

    if (wants_help(shard))
        tray_begin_use(&trays[shard->share->number], shard->share->shard_count);
    for (int round = 0; round < 2 && !complete; round++) {
        ring_drain(&shard->share->rings[shard->index], handle_record, shard);
        dispatch_compare_parked(shard->processes);
        complete = true;
        DL_FOREACH (shard->processes, process) {
            process->drained_ns = reached_ns;
            process->is_behind = false;
            complete &= dispatch_catch_up(process, shard->reached_ns);
        }
    }
    tray_end_use();
    shard->is_held = shard->is_behind = false;
    DL_FOREACH (shard->processes, process) {
        shard->is_behind |= process->is_behind;
        shard->is_held |= process->held_at_ns;
        reached_ns = MIN(reached_ns, process->held_at_ns ?: UINT64_MAX);
    }
    if (shard->is_held) /* by one of the others, which may be asleep */
        tray_wake_sleepers(&trays[shard->share->number]);
    STORE(shard->share->progress[shard->index].reached_ns, shard->reached_ns = reached_ns);
}

static void survey_table(struct shard *shard)
{
    const struct process_entry *entry;

    foreach_process_of (share, entry, shard->share->number) {
        if (!is_ours(shard, entry))
            continue;
        struct process *process = shard->by_slot[PROCESS_SLOT(entry->serial)] ?: meet(shard, entry);
        bool has_ended = LOAD(entry->fate);

        process->ending |= !dispatch_meet_recordings(process) || has_ended;
    }
}

/* These layers read a process that may not last, or fill memory without waking the shard. */
static bool needs_prompt_ticks(const struct process *process)
{
    const __u8 *audiences = process->entry->audiences;

    return (process->layer_state[LAYER_REGIONS] &&
            process->heard_exec_id != LOAD(process->entry->exec_id)) ||
           process_may_want_stacks(process) || audiences[LAYER_WAITS] || audiences[LAYER_MPI] ||
           audiences[LAYER_HDF5];
}

/* A process's last record precedes its fate, so one drain after seeing the fate has them all. */
static void tick(struct shard *shard)
{
    struct process *process, *following;
    uint64_t start_ns = now_ns();
    size_t held = 0;

    survey_table(shard);
    drain(shard);
    DL_FOREACH (shard->processes, process)
        foreach_place (place, process->audience)
            held += member_weigh(process->members[place]);
    bool is_crowded = held > TEXT_BUDGET;

    DL_FOREACH_SAFE (shard->processes, process, following) {
        if (process->ending && !process->held_at_ns && !layers_hold_events(process, UINT64_MAX)) {
            part_with(shard, process);
            continue;
        }
        layers_tend(process, start_ns);
        if (needs_prompt_ticks(process))
            shard->stirred_ns = start_ns;
        if (meters_are_on)
            meters_tend(process, start_ns);
        struct loss loss = process_take_quiet_loss(process, start_ns);

        deliver_loss(process, loss.count ? process->audience : 0, loss, NULL);
        foreach_place (place, process->audience) {
            struct member *member = process->members[place];

            member_mark_gap(member);
            member_write_sums(member, is_crowded ? UINT64_MAX : start_ns - LATE_CALLS_NS);
            member_flush(member, is_crowded ? UINT64_MAX : start_ns - FLUSH_AGE_NS);
        }
    }
}

static void run_errand(struct shard *shard, struct errand *errand)
{
    struct process *process, *following;

    DL_FOREACH_SAFE (shard->processes, process, following) {
        int place = kernel_place_of(process->entry, errand->recording);

        if (place < 0 || !process->members[place] ||
            (errand->process && process->serial != errand->process))
            continue;
        errand->visited = true;
        if (errand->visit)
            errand->visit(process->members[place], errand->argument);
        if (!errand->end)
            continue;
        dispatch_end(process, 1 << place);
        if (kernel_leave(process->serial, errand->recording))
            part_with(shard, process);
    }
}

/* Returns whether to go on. */
static bool take_errands(struct shard *shard)
{
    LOCKED(&shard->mutex);

    for (struct errand *errand = shard->errands; errand; errand = errand->next)
        errand->due_ns = now_ns();
    LL_CONCAT(shard->taken, shard->errands);
    shard->errands = NULL;
    return shard->state == RUNNING;
}

static bool is_due(const struct shard *shard, const struct errand *errand)
{
    const struct process *process;

    DL_FOREACH (errand->end || errand->is_patient ? shard->processes : NULL, process)
        if ((!errand->process || process->serial == errand->process) &&
            layers_hold_events(process, errand->due_ns) &&
            kernel_place_of(process->entry, errand->recording) >= 0)
            return false;
    return errand->due_ns <= shard->reached_ns;
}

static void run_due_errands(struct shard *shard)
{
    struct errand *errand, *following;

    LL_FOREACH_SAFE (shard->taken, errand, following) {
        if (!is_due(shard, errand))
            continue;
        LL_DELETE(shard->taken, errand);
        run_errand(shard, errand);
        LOCKED(&shard->mutex);

        errand->done = true;
        pthread_cond_broadcast(&shard->changed);
    }
}

/* Without eBPF the ring has no size, and nothing could wake the shard early. */
static void judge_calm(struct shard *shard, uint64_t time_ns)
{
    bool is_calm = time_ns > shard->stirred_ns + CALM_AFTER_NS && recordings_have_traces() &&
                   shard->share->rings[shard->index].size;

    if (is_calm != shard->is_calm)
        kernel_set_calm(shard->share->number, shard->index, shard->is_calm = is_calm);
}

static int pause_ms(const struct shard *shard)
{
    if (shard->is_held || shard->taken)
        return 1;
    return shard->is_calm || !recordings_have_traces() ? CALM_TICK_MS : TICK_MS;
}

static void sleep_until_due(struct shard *shard)
{
    struct epoll_event events[2];
    eventfd_t wakeups;

    for (int i = epoll_wait(shard->epoll_fd, events, 2, pause_ms(shard)); i-- > 0;)
        if (events[i].data.fd == shard->wake_fd)
            eventfd_read(shard->wake_fd, &wakeups);
        else
            shard->stirred_ns = now_ns();
}

static void *run_shard(void *argument)
{
    struct shard *shard = argument;
    struct ring *ring = &shard->share->rings[shard->index];
    struct tray *tray = &trays[shard->share->number];
    uint64_t next_tick_ns = 0;

    while (take_errands(shard)) {
        uint64_t start_ns = now_ns();

        judge_calm(shard, start_ns); /* first, so that this pass meets those who did not wake it */
        if (shard->taken || start_ns >= next_tick_ns) {
            next_tick_ns = start_ns + TICK_MS * NS_PER_MS;
            tick(shard);
            run_due_errands(shard);
        } else {
            drain(shard);
        }
        if (now_ns() - start_ns > LONG_PASS_NS)
            shard->stirred_ns = start_ns;
        if (shard->is_calm)
            judge_calm(shard, start_ns);
        tray_finish_one(tray); /* only one, since its own ring comes first */
        /* The kernel wakes us only as the backlog rises through each eighth. */
        if (ring_backlog(ring) <= ring->size / 16 && !shard->is_behind &&
            tray_begin_sleep(tray, shard->wake_fd)) {
            sleep_until_due(shard);
            tray_end_sleep(tray, shard->wake_fd);
        }
    }
    kernel_set_calm(shard->share->number, shard->index, false);
    while (tray_finish_one(tray)) {
    }
    LOCKED(&shard->mutex);

    shard->state = STOPPED;
    pthread_cond_broadcast(&shard->changed);
    return NULL;
}

static int watch(struct shard *shard, int fd)
{
    /* By level, a ring is ready whenever it holds anything. */
    return epoll_ctl(shard->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN | EPOLLET, .data.fd = fd});
}

static void free_shard(struct shard *shard)
{
    close_fd(&shard->epoll_fd);
    close_fd(&shard->wake_fd);
    free(shard);
}

struct shard *shard_start(struct share *share, unsigned index)
{
    struct shard *shard = NEW(struct shard);

    shard->share = share;
    shard->index = index;
    shard->reached_ns = shard->stirred_ns = now_ns();
    pthread_mutex_init(&shard->mutex, NULL);
    pthread_cond_init(&shard->changed, NULL);
    shard->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    shard->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int error = watch(shard, shard->wake_fd) || watch(shard, share->rings[index].fd)
                    ? errno
                    : -start_thread("dft-shard", run_shard, shard);

    if (!error)
        return shard;
    free_shard(shard);
    errno = error;
    return NULL;
}

void shard_stop(struct shard *shard)
{
    pthread_mutex_lock(&shard->mutex);
    shard->state = STOPPING;
    eventfd_write(shard->wake_fd, 1);
    while (shard->state != STOPPED)
        pthread_cond_wait(&shard->changed, &shard->mutex);
    pthread_mutex_unlock(&shard->mutex);
    free_shard(shard);
}

void shard_send(struct shard *shard, struct errand *errand)
{
    LOCKED(&shard->mutex);

    LL_APPEND(shard->errands, errand);
    eventfd_write(shard->wake_fd, 1);
}

void shard_wake(struct shard *shard)
{
    eventfd_write(shard->wake_fd, 1);
}

void shard_await(struct shard *shard, struct errand *errand)
{
    LOCKED(&shard->mutex);

    while (!errand->done)
        pthread_cond_wait(&shard->changed, &shard->mutex);
}
