#include "portrait.h"

#include "daemon/kernel/thread_sample.h"

#include <sys/param.h>

#define SAMPLES_MAX 256            /* in one round; each pins a buffer */
#define GRACE_NS (100 * NS_PER_MS) /* paths and ranks matter more than the last stacks */
#define SAMPLE_PATIENCE_NS (15 * NS_PER_MS)

/* One thread in one round. */
struct sitter {
    struct likeness *likeness;
    struct thread_sample sample;
};

/* A thread that waits for a CPU is tried as it lies first: its turn may be long in coming. */
static void order_samples(struct sitter *sitters, size_t count, int proc, int round)
{
    for (size_t i = 0, ordered = 0; i < count && ordered < SAMPLES_MAX; i++) {
        const struct seen_thread *thread = sitters[i].likeness->thread;

        if (thread->state != THREAD_RUNNING && (thread->state != THREAD_RUNNABLE || !round))
            continue;
        thread_sample_order(&sitters[i].sample, thread->daemon_tid);
        AUTO_CLOSE int task = proc_open_thread(proc, thread->daemon_tid);

        if (task < 0) /* its id may have been a stranger's */
            thread_sample_free(&sitters[i].sample);
        ordered++;
    }
}

static struct live_thread pose(struct sitter *sitter, uint64_t due_ns, bool is_last)
{
    const struct seen_thread *thread = sitter->likeness->thread;
    struct live_thread live = {.thread_pointer = thread->thread_pointer,
                               .futex = thread->site.nr == __NR_futex ? thread->site.argument : 0};
    const struct thread_sample *sample = &sitter->sample;

    if (thread_sample_collect(&sitter->sample, due_ns)) {
        live.registers = sample->registers;
        live.copy = sample->stack;
        live.copy_start = sample->stack_start;
        live.copy_size = sample->stack_size;
    } else {
        memcpy(&live.registers, thread->registers, sizeof(live.registers));
    }
    live.has_registers = live.copy || (!is_last && thread->state != THREAD_RUNNING);
    return live;
}

/* A stack that changed while it was read may be wrong. The last round takes Python's frames alone.
 */
static void take_round(struct portrait *portrait, struct live_stacks *live, int round,
                       uint64_t deadline_ns)
{
    const struct glance *glance = portrait->glances[round];
    AUTO_FREE struct sitter *sitters = must(calloc(portrait->count, sizeof(*sitters)));
    AUTO_FREE struct live_thread *asked = must(calloc(portrait->count, sizeof(*asked)));
    bool is_last = round == PORTRAIT_ROUNDS - 1;
    size_t count = 0;

    for (size_t i = 0; i < portrait->count; i++)
        if (!portrait->likenesses[i].is_settled)
            sitters[count++].likeness = &portrait->likenesses[i];
    order_samples(sitters, count, glance->proc, round);
    uint64_t due_ns = MIN(deadline_ns, now_ns() + SAMPLE_PATIENCE_NS);

    for (size_t i = 0; i < count; i++)
        asked[i] = pose(&sitters[i], due_ns, is_last);
    char *note = count ? live_stacks_read(live, glance->proc, asked, count) : NULL;

    for (size_t i = 0; i < count; i++) {
        struct likeness *likeness = sitters[i].likeness;

        likeness->is_settled =
            asked[i].copy || is_last || glance_still_holds(glance, likeness->thread, round > 0);
        /* Python's frames alone are kept, in case no later round does better. */
        if (likeness->is_settled || !asked[i].has_registers)
            likeness->live = asked[i];
        else
            free(asked[i].stack);
        thread_sample_free(&sitters[i].sample);
    }
    free(portrait->note ? note : NULL);
    portrait->note = portrait->note ?: note;
}

static bool is_settled(const struct portrait *portrait)
{
    size_t left = portrait->count;

    while (left && portrait->likenesses[left - 1].is_settled)
        left--;
    return !left;
}

/* Gives each thread that is not settled its place in a later glance. */
static void renew(struct portrait *portrait, const struct glance *glance)
{
    for (size_t i = 0; i < portrait->count; i++) {
        struct likeness *likeness = &portrait->likenesses[i];
        const struct seen_thread *thread = glance->threads, *end = thread + glance->count;

        if (likeness->is_settled)
            continue;
        while (thread < end && thread->daemon_tid != likeness->thread->daemon_tid)
            thread++;
        free(likeness->live.stack);
        *likeness = (struct likeness){.thread = thread < end ? thread : likeness->thread,
                                      .is_settled = thread == end || !thread->has_user_stack};
    }
}

bool portrait_take(struct portrait *portrait, const struct viewer *viewer, int proc,
                   struct live_stacks *live, uint64_t deadline_ns)
{
    const struct glance *first = portrait->glances[0] =
        glance_take(viewer, proc, true, deadline_ns + GRACE_NS);

    if (!first)
        return false;
    portrait->count = first->count;
    portrait->likenesses = must(calloc(first->count, sizeof(*portrait->likenesses)));
    for (size_t i = 0; i < first->count; i++)
        portrait->likenesses[i] = (struct likeness){
            .thread = &first->threads[i], .is_settled = !first->threads[i].has_user_stack};
    for (int round = 0; round < PORTRAIT_ROUNDS && now_ns() < deadline_ns && !is_settled(portrait);
         round++) {
        if (round && !(portrait->glances[round] = glance_take(viewer, proc, false, deadline_ns)))
            break;
        if (round)
            renew(portrait, portrait->glances[round]);
        take_round(portrait, live, round, deadline_ns);
    }
    return true;
}

void portrait_free(struct portrait *portrait)
{
    for (size_t i = 0; i < portrait->count; i++)
        free(portrait->likenesses[i].live.stack);
    for (int round = 0; round < PORTRAIT_ROUNDS; round++)
        glance_free(&portrait->glances[round]);
    free(portrait->likenesses);
    free(portrait->note);
}

pid_t portrait_gil_holder(const struct portrait *portrait, const struct likeness *likeness)
{
    const struct glance *glance = portrait->glances[0];
    const struct live_thread *live = &likeness->live;

    for (size_t i = 0; i < glance->count && (live->holder_tid || live->holder_thread_pointer); i++)
        if (live->holder_tid ? glance->threads[i].own_tid == (pid_t)live->holder_tid
                             : glance->threads[i].thread_pointer == live->holder_thread_pointer)
            return glance->threads[i].tid;
    return 0;
}
