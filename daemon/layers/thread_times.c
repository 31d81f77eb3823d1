#include "thread_times.h"

#include "daemon/kernel/scheduler.h"
#include "daemon/kernel/wait_calls.h"
#include "daemon/recording/deliver.h"
#include "lib/base/cpus.h"

#include <sys/param.h>

#define IDLE_LINE_NS (5 * NS_PER_SECOND)
#define OWN_SUMS_MAX 64

struct own_sum {
    struct own_sum *next;
    int place;
    struct short_sum sum;
};

struct thread_times *thread_times_new(struct allowance *memory, unsigned slot)
{
    struct thread_times *thread = allowance_take(memory, sizeof(*thread));

    *thread = (struct thread_times){.slot = slot};
    return thread;
}

static void free_own_sums(struct allowance *memory, struct thread_times *thread)
{
    struct own_sum *own, *following;

    LL_FOREACH_SAFE (thread->own_sums, own, following)
        allowance_give_back(memory, own, sizeof(*own));
    thread->own_sums = NULL;
    memset(thread->own_runnable, 0, sizeof(thread->own_runnable));
}

void thread_times_free(struct allowance *memory, struct thread_times *thread)
{
    free_own_sums(memory, thread);
    free(thread->cpus);
    allowance_give_back(memory, thread, sizeof(*thread));
}

size_t put_waker(struct arg *args, const struct waker *waker, const struct member *member)
{
    unsigned view = member->entry->view % VIEWS;

    if (waker->kind == WAKER_THREAD && waker->tid[view]) {
        args[0] = WORD_ARG("waker", "thread");
        args[1] = INTEGER_ARG("waker_pid", waker->pid[view]);
        args[2] = INTEGER_ARG("waker_tid", waker->tid[view]);
        return 3;
    }
    args[0] = WORD_ARG("waker", waker->kind == WAKER_INTERRUPT ? "interrupt"
                                : waker->kind == WAKER_KERNEL  ? "kernel"
                                                               : "other");
    return waker->kind != WAKER_UNKNOWN;
}

void thread_times_add_sleep(struct thread_times *thread, struct member *member, int nr,
                            const struct waker *waker, uint64_t ns)
{
    struct own_sum *own;
    int count = 0;

    if (!thread) {
        member_drop_events(member, 1, now_ns(), now_ns());
        return;
    }
    LL_FOREACH (thread->own_sums, own) {
        if (own->place == member->place && own->sum.nr == nr &&
            own->sum.waker.host_tid == waker->host_tid)
            break;
        count++;
    }
    if (!own && count >= OWN_SUMS_MAX && (nr != IN_NO_CALL || waker->host_tid)) {
        thread_times_add_sleep(thread, member, IN_NO_CALL, &(struct waker){}, ns);
        return;
    }
    if (!own) {
        own = allowance_take(&member->process->share->memory, sizeof(*own));
        *own = (struct own_sum){.place = member->place, .sum = {*waker, nr}};
        LL_PREPEND(thread->own_sums, own);
    }
    own->sum.count++;
    own->sum.ns += ns;
}

void thread_times_add_runnable(struct thread_times *thread, struct member *member, uint64_t ns)
{
    if (!thread) {
        member_drop_events(member, 1, now_ns(), now_ns());
        return;
    }
    thread->own_runnable[member->place].count++;
    thread->own_runnable[member->place].ns += ns;
}

/* What is new in a schedule. */
struct interval {
    const struct schedule *schedule;
    uint64_t start_ns, end_ns;
    uint64_t spent_ns[THREAD_ENDED];
    uint64_t faults[2];
    struct tally_of_waits short_runnable;
    struct short_sum sleeps[SHORT_SUMS + 1];
};

static void deliver_counter(struct member *member, const struct interval *interval,
                            const char *name, const struct arg *args, size_t count,
                            size_t text_size)
{
    const struct event event = {
        .name = name,
        .category = "WAIT",
        .kind = EVENT_COUNTER,
        .layer = LAYER_WAITS,
        .traits = EVENT_IS_THREADS,
        .tid = {interval->schedule->tid[0], interval->schedule->tid[1]},
        .start_ns = MAX(interval->start_ns, member->entry->joined_ns),
        .end_ns = interval->end_ns,
        .args = args,
        .arg_count = count,
        .text_size = text_size,
    };

    deliver_event(member->process, 1 << member->place, &event);
}

static void write_sleeps(struct member *member, const struct interval *interval,
                         const struct short_sum *sum, bool is_the_rest)
{
    struct arg args[7] = {INTEGER_ARG("interval_ns", interval->end_ns - interval->start_ns),
                          INTEGER_ARG("count", sum->count), INTEGER_ARG("total_ns", sum->ns)};
    const char *call = is_the_rest ? NULL : wait_call_name(sum->nr);
    size_t count = 3;

    if (call)
        args[count++] = WORD_ARG("call", call);
    count += put_waker(args + count, &sum->waker, member);
    if (sum->count)
        deliver_counter(member, interval, "short_sleeps", args, count, 0);
}

static void write_interval(struct member *member, struct thread_times *thread,
                           const struct interval *interval)
{
    const struct tally_of_waits *own = &thread->own_runnable[member->place];
    struct arg args[10] = {
        INTEGER_ARG("interval_ns", interval->end_ns - interval->start_ns),
        INTEGER_ARG("running_ns", interval->spent_ns[THREAD_RUNNING]),
        INTEGER_ARG("runnable_ns", interval->spent_ns[THREAD_RUNNABLE]),
        INTEGER_ARG("sleeping_ns", interval->spent_ns[THREAD_SLEEPING]),
    };
    /* A flight recorder forgets what it was told. */
    bool is_new = !(thread->introduced >> member->place & 1) ||
                  (member->recording->keeper && thread->is_read);
    size_t count = 4;

    if (interval->short_runnable.count + own->count) {
        args[count++] = INTEGER_ARG("short_runnables", interval->short_runnable.count + own->count);
        args[count++] = INTEGER_ARG("short_runnable_ns", interval->short_runnable.ns + own->ns);
    }
    if (interval->faults[0])
        args[count++] = INTEGER_ARG("major_faults", interval->faults[0]);
    if (interval->faults[1])
        args[count++] = INTEGER_ARG("minor_faults", interval->faults[1]);
    if (is_new)
        args[count++] = TEXT_ARG("thread_name", thread->name);
    if (is_new && thread->cpus)
        args[count++] = TEXT_ARG("cpus", thread->cpus);
    thread->introduced |= 1 << member->place;
    deliver_counter(member, interval, "thread", args, count,
                    sizeof(thread->name) + (thread->cpus ? strlen(thread->cpus) : 0));
    for (int i = 0; i <= SHORT_SUMS; i++)
        write_sleeps(member, interval, &interval->sleeps[i], i == SHORT_SUMS);
    for (const struct own_sum *sum = thread->own_sums; sum; sum = sum->next)
        if (sum->place == member->place)
            write_sleeps(member, interval, &sum->sum, false);
}

static uint64_t take_growth(uint64_t *taken, uint64_t total)
{
    uint64_t growth = total > *taken ? total - *taken : 0;

    *taken += growth;
    return growth;
}

static struct tally_of_waits take_waits(struct tally_of_waits *taken, uint32_t count, uint64_t ns)
{
    struct tally_of_waits growth = {count - taken->count, take_growth(&taken->ns, ns)};

    taken->count = count;
    return growth;
}

static void take_interval(struct thread_times *thread, struct interval *interval)
{
    const struct schedule *schedule = interval->schedule;

    for (int state = 0; state < THREAD_ENDED; state++) {
        uint64_t ongoing_ns = state == schedule->state ? interval->end_ns - schedule->since_ns : 0;

        interval->spent_ns[state] =
            take_growth(&thread->spent_ns[state], schedule->spent_ns[state] + ongoing_ns);
    }
    interval->faults[0] = take_growth(&thread->faults[0], schedule->measures.major_faults);
    interval->faults[1] = take_growth(&thread->faults[1], schedule->measures.minor_faults);
    interval->short_runnable =
        take_waits(&thread->short_runnable, schedule->short_runnables, schedule->short_runnable_ns);
    for (int i = 0; i <= SHORT_SUMS; i++) {
        const struct short_sum *sum = &schedule->sums[i];
        struct tally_of_waits growth = take_waits(&thread->short_sleeps[i], sum->count, sum->ns);

        interval->sleeps[i] = (struct short_sum){sum->waker, sum->nr, growth.count, growth.ns};
        if (growth.count)
            scheduler_note_taken(thread->slot, i, sum->count);
    }
    thread->written_ns = thread->idle_ns = interval->end_ns;
}

static void note_name_and_cpus(struct thread_times *thread, const struct schedule *schedule,
                               bool is_alive)
{
    AUTO_FREE char *cpus = is_alive ? cpus_of_thread(schedule->daemon_tid) : NULL;

    if (strncmp(thread->name, schedule->measures.name, sizeof(thread->name) - 1)) {
        memcpy(thread->name, schedule->measures.name, sizeof(thread->name) - 1);
        thread->introduced = 0;
    }
    if (cpus && !equals(thread->cpus, cpus)) {
        free(thread->cpus);
        thread->cpus = copy_string(cpus);
        thread->introduced = 0;
    }
}

/* So that what it did next is not spread over the time that it slept. */
static void write_idle_time(struct process *process, uint8_t audience, struct thread_times *thread,
                            const struct schedule *schedule)
{
    struct interval idle = {schedule, thread->written_ns, thread->idle_ns, .faults = {}};
    struct thread_times quiet = {.introduced = UINT8_MAX};

    idle.spent_ns[THREAD_SLEEPING] = idle.end_ns - idle.start_ns;
    thread->spent_ns[THREAD_SLEEPING] += idle.end_ns - idle.start_ns;
    thread->written_ns = idle.end_ns;
    foreach_place (place, audience)
        write_interval(process->members[place], &quiet, &idle);
}

bool thread_times_write(struct process *process, uint8_t audience, struct thread_times *thread,
                        uint64_t end_ns, bool is_due, struct schedule *schedule)
{
    scheduler_read(thread->slot, schedule);
    bool is_idle = thread->is_read && schedule->version == thread->version &&
                   schedule->state == THREAD_SLEEPING;
    bool is_alive = schedule->state != THREAD_ENDED && (is_idle || scheduler_measure(thread->slot));

    if (is_idle && !is_due && !thread->own_sums && end_ns - thread->written_ns < IDLE_LINE_NS) {
        thread->idle_ns = end_ns;
        return true;
    }
    if (!is_idle) {
        scheduler_read(thread->slot, schedule);
        note_name_and_cpus(thread, schedule, is_alive);
    }
    if (!thread->is_read) {
        thread->written_ns = thread->idle_ns = schedule->begun_ns;
        memcpy(thread->faults, schedule->faults_before, sizeof(thread->faults));
    }
    thread->is_read = true;
    thread->version = schedule->version;
    if (!is_idle && thread->idle_ns > thread->written_ns)
        write_idle_time(process, audience, thread, schedule);
    end_ns = schedule->state == THREAD_ENDED ? schedule->since_ns : MAX(end_ns, schedule->since_ns);
    struct interval interval = {schedule, thread->written_ns, MAX(end_ns, thread->written_ns),
                                .faults = {}};

    take_interval(thread, &interval);
    foreach_place (place, interval.end_ns > interval.start_ns || thread->own_sums ? audience : 0)
        write_interval(process->members[place], thread, &interval);
    free_own_sums(&process->share->memory, thread);
    return is_alive;
}
