#include "shard.h"

#include "async.h"
#include "daemon/kernel/programs.h"
#include "daemon/pfw/sums.h"
#include "dispatch.h"
#include "progress.h"
#include "tallies.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#define TICK_MS 20
#define FLUSH_AGE_NS (500 * NS_PER_MS)
#define LATE_CALLS_NS (200 * NS_PER_MS) /* a call is summed in the interval where it began */
#define TEXT_BUDGET (16 << 20) /* for all of a shard's processes; past it, all are flushed */

struct job {
    struct job *next;
    uint32_t recording, process; /* either selects */
    process_visitor *visit;
    void *argument;
    bool end;
    bool visited, done;
};

struct shard {
    unsigned index;
    int epoll_fd, wake_fd;
    struct process *processes;
    pthread_mutex_t mutex;
    pthread_cond_t job_done;
    struct job *jobs;
    struct process *by_slot[PROCESS_SLOTS];
};

static struct shard *shards[MAX_SHARDS];

/* The kernel enrols processes on its own, so we meet each in its first record or in the table. */
static struct process *meet(struct shard *shard, struct process_entry *entry)
{
    struct recording *recording = recording_find(entry->recording);

    if (!recording) {
        kernel_command(COMMAND_RELEASE, entry->serial, 0); /* forked as its recording ended */
        return NULL;
    }
    struct process *process = process_new(entry, recording);

    DL_APPEND(shard->processes, process);
    return shard->by_slot[PROCESS_SLOT(entry->serial)] = process;
}

static void part_with(struct shard *shard, struct process *process)
{
    uint32_t serial = process->serial;

    DL_DELETE(shard->processes, process);
    shard->by_slot[PROCESS_SLOT(serial)] = NULL;
    async_give_up(process);
    tallies_forget(process);
    process_end(process);
    kernel_command(COMMAND_RELEASE, serial, 0);
}

static void handle_record(void *context, const void *record, size_t size)
{
    struct shard *shard = context;
    uint32_t serial = ((const struct record_header *)record)->process;
    struct process *process = shard->by_slot[PROCESS_SLOT(serial)];

    if (!process) {
        struct process_entry *entry = kernel_process(serial);

        process = entry && entry->shard == shard->index ? meet(shard, entry) : NULL;
    }
    /* Otherwise the record was made as its recording stopped. */
    if (process && process->serial == serial)
        dispatch_record(process, record, size);
}

static void drain(struct shard *shard)
{
    uint64_t start_ns = now_ns();
    struct process *process;
    bool complete = true;

    ring_drain(&kernel.rings[shard->index], handle_record, shard);
    DL_FOREACH (shard->processes, process)
        complete &= tallies_harvest(process);
    if (!complete)
        ring_drain(&kernel.rings[shard->index], handle_record, shard);
    progress_publish(shard->index, start_ns);
}

static void survey_table(struct shard *shard)
{
    const __u8 *owners = kernel.shared->slot_owner, *end = owners + PROCESS_SLOTS;

    for (const __u8 *at = owners; (at = memchr(at, shard->index + 1, end - at)); at++) {
        struct process_entry *entry = &kernel.processes[at - owners];
        struct process *process = shard->by_slot[at - owners] ?: meet(shard, entry);

        /* Until it is admitted, the thread that enrols it is still using its entry. */
        if (process) {
            uint32_t fate = LOAD(entry->fate);

            process->ending =
                fate == FATE_REFUSED ||
                (fate && (LOAD(entry->admitted) || LOAD(process->recording->stopping)));
            process->did_io |= LOAD(entry->layers) & LAYER_IO;
        }
    }
}

static size_t text_held(const struct process *process)
{
    return (process->trace ? process->trace->size + sums_size(process->trace) : 0) +
           (process->region_trace ? process->region_trace->size : 0);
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
        held += text_held(process);
    uint64_t older_than_ns = held > TEXT_BUDGET ? UINT64_MAX : now_ns() - FLUSH_AGE_NS;

    DL_FOREACH_SAFE (shard->processes, process, following) {
        if (process->ending) {
            part_with(shard, process);
        } else {
            process_mark_quiet_gap(process, start_ns);
            process_write_sums(process, held > TEXT_BUDGET ? UINT64_MAX : start_ns - LATE_CALLS_NS);
            process_flush(process, older_than_ns);
        }
    }
}

static void run_job(struct shard *shard, struct job *job)
{
    struct process *process, *following;

    DL_FOREACH_SAFE (shard->processes, process, following) {
        if (process->recording->serial != job->recording && process->serial != job->process)
            continue;
        job->visited = true;
        if (job->visit)
            job->visit(process, job->argument);
        if (job->end)
            part_with(shard, process);
    }
}

static struct job *take_jobs(struct shard *shard)
{
    LOCKED(&shard->mutex);
    struct job *jobs = shard->jobs;

    shard->jobs = NULL;
    return jobs;
}

static void run_jobs(struct shard *shard, struct job *jobs)
{
    struct job *job, *following;

    LL_FOREACH_SAFE (jobs, job, following) {
        run_job(shard, job);
        LOCKED(&shard->mutex);

        job->done = true;
        pthread_cond_broadcast(&shard->job_done);
    }
}

static void *run_shard(void *argument)
{
    struct shard *shard = argument;
    struct ring *ring = &kernel.rings[shard->index];
    struct epoll_event events[2];
    uint64_t next_tick_ns = 0;
    eventfd_t wakeups;

    for (;;) {
        /* The kernel wakes us only as the backlog rises through an eighth. */
        if (ring_backlog(ring) < ring->size / 16)
            epoll_wait(shard->epoll_fd, events, 2, recordings_exist() ? TICK_MS : -1);
        eventfd_read(shard->wake_fd, &wakeups);
        struct job *jobs = take_jobs(shard);

        if (jobs || now_ns() >= next_tick_ns) {
            next_tick_ns = now_ns() + TICK_MS * NS_PER_MS;
            tick(shard);
            run_jobs(shard, jobs);
        } else {
            drain(shard);
        }
    }
    return NULL;
}

static int watch(struct shard *shard, int fd)
{
    /* By level, a ring is ready whenever it holds anything. */
    return epoll_ctl(shard->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN | EPOLLET});
}

int shards_start(void)
{
    int result = 0;

    for (unsigned i = 0; i < kernel.shard_count; i++) {
        struct shard *shard = shards[i] = NEW(struct shard);

        shard->index = i;
        pthread_mutex_init(&shard->mutex, NULL);
        pthread_cond_init(&shard->job_done, NULL);
        shard->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
        shard->wake_fd = progress_register(i);
        if (watch(shard, shard->wake_fd) || watch(shard, kernel.rings[i].fd))
            return -errno;
    }
    for (unsigned i = 0; i < kernel.shard_count && !result; i++)
        result = start_thread("dft-shard", run_shard, shards[i]);
    return result;
}

static void submit(struct shard *shard, struct job *job)
{
    LOCKED(&shard->mutex);

    LL_APPEND(shard->jobs, job);
    progress_wake(shard->index);
}

static void await(struct shard *shard, struct job *job)
{
    LOCKED(&shard->mutex);

    while (!job->done)
        pthread_cond_wait(&shard->job_done, &shard->mutex);
}

static void run_everywhere_at_once(struct job job)
{
    struct job jobs[MAX_SHARDS];
    unsigned count = kernel.shard_count;

    for (unsigned i = 0; i < count; i++) {
        jobs[i] = job;
        submit(shards[i], &jobs[i]);
    }
    for (unsigned i = 0; i < count; i++)
        await(shards[i], &jobs[i]);
}

void shards_catch_up(void)
{
    run_everywhere_at_once((struct job){});
}

void shards_end_recording(uint32_t recording)
{
    run_everywhere_at_once((struct job){.recording = recording, .end = true});
}

/* In turn, so that visitors need no lock. */
void shards_visit_recording(uint32_t recording, process_visitor *visit, void *argument)
{
    for (unsigned i = 0; i < kernel.shard_count; i++) {
        struct job job = {.recording = recording, .visit = visit, .argument = argument};

        submit(shards[i], &job);
        await(shards[i], &job);
    }
}

bool shards_visit_process(uint32_t serial, process_visitor *visit, void *argument)
{
    struct process_entry *entry = kernel_process(serial);
    struct job job = {.process = serial, .visit = visit, .argument = argument};

    if (entry) {
        struct shard *shard = shards[entry->shard];

        submit(shard, &job);
        await(shard, &job);
    }
    return job.visited;
}
