#include "ring_events.h"

#include "daemon/recording/member.h"
#include "lib/base/proc.h"
#include "lib/protocol/wrapped_calls.h"
#include "probe_record.h"
#include "region_event.h"
#include "thread_ids.h"

#include <sys/param.h>

#define TURNS_MAX 4096

struct delivery {
    struct process *process;
    struct held_rings *held;
    struct held_ring *ring;
    uint8_t audience;
    uint64_t all_listen_ns; /* a record that ended earlier is not for every place */
    struct open_region *open;
    size_t open_count;
};

static uint64_t listens_since(const struct delivery *delivery, int place)
{
    const struct held_ring *ring = delivery->ring;
    uint64_t joined_ns = delivery->process->entry->places[place].joined_ns;

    return joined_ns > ring->taken_ns ? joined_ns : ring->has_stale_records ? ring->taken_ns : 0;
}

static bool deliver(const struct delivery *delivery, struct region_record *record, uint8_t audience)
{
    const struct dftracer_probe_record *head = (const void *)(record + 1);

    if (record->size < sizeof(*head))
        return false;
    record->header.audience = audience;
    thread_ids_find(delivery->process, delivery->held, delivery->ring->depth, head->sequence,
                    record->header.tid);
    return !region_deliver(delivery->process, record, sizeof(*record) + record->size);
}

/* It ended after the slots were copied. */
static void strike_off(struct delivery *delivery, const struct dftracer_probe_record *ended)
{
    for (size_t i = 0; i < delivery->open_count; i++) {
        const struct dftracer_probe_record *open = &delivery->open[i].slot.head;

        if (open->start_ns == ended->start_ns && open->level == ended->level)
            delivery->open[i].record.size = 0;
    }
}

static struct ended_region *last_ended_by(struct held_ring *ring, uint32_t tid)
{
    return &ring->last_ended[tid % ARRAY_SIZE(ring->last_ended)];
}

/* A thread frees a slot just after it has written the record, and may stand still in between. */
static bool has_ended(struct held_ring *ring, const struct dftracer_probe_record *open)
{
    const struct ended_region *last = last_ended_by(ring, open->sequence);

    return last->tid == open->sequence && last->start_ns == open->start_ns &&
           last->level == open->level;
}

static bool take(void *context, struct region_record *record)
{
    struct delivery *delivery = context;
    const struct dftracer_probe_record *head = (const void *)(record + 1);
    uint8_t audience = delivery->audience;

    if (record->size < sizeof(*head))
        return false;
    if (delivery->open_count)
        strike_off(delivery, head);
    *last_ended_by(delivery->ring, head->sequence) =
        (struct ended_region){head->start_ns, head->level, head->sequence};
    foreach_place (place, head->end_ns < delivery->all_listen_ns ? audience : 0)
        if (head->end_ns < listens_since(delivery, place))
            audience &= ~(1 << place);
    return deliver(delivery, record, audience);
}

static void lose(void *context, struct loss loss)
{
    const struct delivery *delivery = context;

    foreach_place (place, delivery->audience & delivery->process->audience) {
        struct member *member = delivery->process->members[place];
        uint64_t start_ns = MAX(loss.start_ns, member->entry->joined_ns);

        member_drop_events(member, loss.count, start_ns, MAX(start_ns, loss.end_ns));
    }
}

static void deliver_unfinished(struct delivery *delivery, uint8_t audience, uint64_t end_ns)
{
    foreach_place (place, audience & delivery->process->audience) {
        uint64_t stop_ns = LOAD(delivery->process->members[place]->recording->stop_ns);

        for (size_t i = 0; i < delivery->open_count; i++) {
            struct open_region *open = &delivery->open[i];

            open->slot.head.end_ns = MIN(end_ns, stop_ns);
            open->slot.head.flags |= DFTRACER_PROBE_UNFINISHED;
            if (open->record.size && !deliver(delivery, &open->record, 1 << place))
                member_drop_events(delivery->process->members[place], 1, end_ns, end_ns);
        }
    }
}

static void count_filters(int task, pid_t tid, void *most)
{
    struct proc_status status;

    (void)tid;
    if (!proc_read_status(task, &status))
        *(uint32_t *)most = MAX(*(uint32_t *)most, status.seccomp_filters);
}

static void answer_question(const struct process *process, struct held_ring *ring, bool is_parting)
{
    struct dft_ring *shared = ring->reader.ring;
    uint32_t question = LOAD(shared->question), filters = 0;

    if (question == ring->answered && !is_parting)
        return;
    AUTO_CLOSE int proc = proc_open(process->entry->daemon_pid);

    proc_each_thread(proc, count_filters, &filters);
    STORE(shared->filters, filters);
    STORE(shared->answered, ring->answered = question);
}

static bool is_abandoned(const struct process *process, const struct held_ring *ring)
{
    return ring->exec_id != LOAD(process->entry->exec_id) || LOAD(ring->unmapped_ns);
}

static uint8_t listeners_of(const struct process *process, const struct held_ring *ring)
{
    return process->ending || is_abandoned(process, ring) ? 0 : audience_of_regions(process->entry);
}

/* First come the program's name, by the kernel, and a member for each recording. */
static bool is_due(const struct process *process, const struct held_ring *ring, uint64_t until_ns)
{
    return ring->taken_ns < until_ns && !(listeners_of(process, ring) & ~process->audience);
}

static uint64_t read_ring(struct delivery *delivery, uint8_t listening, enum ring_reading reading,
                          uint64_t until_ns)
{
    delivery->audience = delivery->ring->audience | listening;
    foreach_place (place, delivery->audience)
        delivery->all_listen_ns = MAX(delivery->all_listen_ns, listens_since(delivery, place));
    return ring_read(&delivery->ring->reader, reading, until_ns,
                     &(struct ring_visitor){take, lose, delivery});
}

static void copy_open(struct delivery *delivery)
{
    ring_copy_open_regions(&delivery->ring->reader, &delivery->open, &delivery->open_count);
    for (size_t i = 0; i < delivery->open_count; i++)
        if (has_ended(delivery->ring, &delivery->open[i].slot.head))
            delivery->open[i].record.size = 0;
}

/* Returns whether anybody still listens to it. */
static bool deliver_ring(struct delivery *delivery, bool is_thorough)
{
    struct process *process = delivery->process;
    struct held_ring *ring = delivery->ring;
    uint8_t listening = listeners_of(process, ring), leaving = ring->audience & ~listening;
    GUARDED(ring->reader.ring);

    answer_question(process, ring, leaving && !listening && !process->ending);
    if (!is_thorough && !is_due(process, ring, process->drained_ns))
        return true;
    if (leaving)
        copy_open(delivery);
    if (leaving || is_thorough)
        read_ring(delivery, listening, listening ? READ_ALL : READ_LAST, UINT64_MAX);
    else
        process->is_behind |= !read_ring(delivery, listening, READ_SOME, process->drained_ns);
    if (leaving)
        deliver_unfinished(delivery, leaving, LOAD(ring->unmapped_ns) ?: process_end_ns(process));
    free(delivery->open);
    ring->audience = listening;
    return listening;
}

/* Returns as ring_read does. */
static uint64_t read_until(struct process *process, struct held_ring *ring, uint64_t until_ns)
{
    struct delivery delivery = {process, process->layer_state[LAYER_REGIONS], .ring = ring};
    GUARDED(ring->reader.ring);

    if (!is_due(process, ring, until_ns))
        return MAX(ring->taken_ns, until_ns) + 1;
    return read_ring(&delivery, listeners_of(process, ring), READ_SOME, until_ns);
}

/* The rings take turns, so that events are written in the order in which they ended. */
void ring_events_deliver_until(struct process *process, uint64_t until_ns)
{
    struct held_rings *held = process->layer_state[LAYER_REGIONS];
    uint64_t next_ns[RINGS_MAX], first_ns = 0;

    process->earliest_held_ns = UINT64_MAX;
    for (size_t i = 0; i < RINGS_MAX; i++)
        next_ns[i] = LOAD(held->rings[i]) ? 1 : UINT64_MAX;
    for (int turns = 0; turns < TURNS_MAX; turns++) {
        struct turn turn = ring_next_turn(next_ns, RINGS_MAX);

        if ((first_ns = next_ns[turn.first]) > until_ns || !first_ns)
            break;
        next_ns[turn.first] =
            read_until(process, held->rings[turn.first], MIN(turn.second_ns, until_ns));
    }
    /* Order gives way to a flood of regions, which must not cost the kernel's events. */
    process->earliest_held_ns = first_ns > until_ns ? first_ns : UINT64_MAX;
}

void ring_events_deliver(struct process *process, struct held_rings *held, bool is_thorough)
{
    if (LOAD(held->rings[1]))
        ring_events_deliver_until(process, is_thorough ? now_ns() : process->drained_ns);
    process->earliest_held_ns = UINT64_MAX;
    for (size_t i = 0; i < RINGS_MAX; i++) {
        struct held_ring *ring = LOAD(held->rings[i]);

        if (!ring)
            continue;
        bool is_heard = deliver_ring(
            &(struct delivery){.process = process, .held = held, .ring = ring}, is_thorough);
        bool is_ruined = ring->reader.faults >= RING_FAULTS_MAX;

        if (!is_heard || is_ruined)
            held_rings_let_go(held, i, !is_abandoned(process, ring) && !is_ruined);
    }
    process->earliest_held_ns = 0;
}

void ring_events_preview(struct process *process, uint8_t audience)
{
    struct held_rings *held = process->layer_state[LAYER_REGIONS];

    for (size_t i = 0; i < RINGS_MAX; i++) {
        struct delivery delivery = {process, held, .ring = LOAD(held->rings[i])};

        if (!delivery.ring)
            continue;
        GUARDED(delivery.ring->reader.ring);

        copy_open(&delivery);
        deliver_unfinished(&delivery, audience & listeners_of(process, delivery.ring), now_ns());
        free(delivery.open);
    }
}

static int by_start(const void *a, const void *b)
{
    uint64_t first = ((const struct open_region *)a)->slot.head.start_ns;
    uint64_t second = ((const struct open_region *)b)->slot.head.start_ns;

    return (first > second) - (first < second);
}

void ring_events_visit_open(struct process *process, unsigned view, region_visitor *visit,
                            void *argument)
{
    struct held_rings *held = process->layer_state[LAYER_REGIONS];
    AUTO_FREE struct open_region *open = NULL;
    size_t count = 0;
    int depth = 0;

    for (size_t i = 0; held && i < RINGS_MAX; i++) {
        const struct held_ring *ring = LOAD(held->rings[i]);

        if (!ring)
            continue;
        GUARDED(ring->reader.ring);

        ring_copy_open_regions(&ring->reader, &open, &count);
        depth = ring->depth;
    }
    if (count)
        qsort(open, count, sizeof(*open), by_start);
    for (size_t i = 0; i < count; i++) {
        CLEANUP(probe_event_free) struct probe_event probe;
        uint32_t tid[VIEWS];

        if (!probe_event_read(&probe, &open[i].record, sizeof(*open)) ||
            (DFT_IS_WRAPPED(probe.head.level) && DFT_FORM_OF(probe.head.level) == DFT_FORM_SUM))
            continue;
        thread_ids_find(process, held, depth, probe.head.sequence, tid);
        visit(&(struct region_sighting){probe.head.sequence, tid[view], probe.head.start_ns,
                                        probe.event.name},
              argument);
    }
}
