/* The regions that a program marks, and what else it says of itself. */
#include "layer.h"
#include "region_event.h"
#include "ring_events.h"
#include "thread_ids.h"

static struct held_rings *rings_of(struct process *process, bool is_certain)
{
    if (!process->layer_state[LAYER_REGIONS])
        process->layer_state[LAYER_REGIONS] = held_rings_of(process->serial, is_certain);
    if (process->layer_state[LAYER_REGIONS])
        process->deliver_earlier = ring_events_deliver_until;
    return process->layer_state[LAYER_REGIONS];
}

static bool reads_a_ring(struct process *process)
{
    const struct held_rings *held = rings_of(process, true);

    for (size_t i = 0; held && i < RINGS_MAX; i++)
        if (LOAD(held->rings[i]))
            return true;
    return false;
}

static int read_region(struct process *process, const void *bytes, size_t size)
{
    const struct region_record *record = bytes;
    struct dftracer_probe_record head = {};

    if (!record->size) {
        held_rings_seek(process->serial);
        rings_of(process, true);
        return 0;
    }
    if (size >= sizeof(*record) + sizeof(head))
        memcpy(&head, record + 1, sizeof(head));
    if (head.kind == DFTRACER_PROBE_RING) {
        process->earliest_held_ns = 0;
        process->heard_exec_id = LOAD(process->entry->exec_id);
        if (rings_of(process, true))
            thread_ids_note(process, rings_of(process, true), head.level, record->header.tid);
        return 0;
    }
    if ((head.flags & DFTRACER_PROBE_IN_RING) && reads_a_ring(process))
        return 0;
    return region_deliver(process, record, size);
}

static int harvest(struct process *process)
{
    ring_events_deliver(process, process->layer_state[LAYER_REGIONS], false);
    return 0;
}

static void tend(struct process *process, uint64_t time_ns)
{
    (void)time_ns;
    if (!process->layer_state[LAYER_REGIONS] && rings_of(process, false))
        harvest(process);
}

static void settle(struct process *process, uint8_t audience)
{
    (void)audience;
    if (rings_of(process, true))
        ring_events_deliver(process, process->layer_state[LAYER_REGIONS], true);
}

static void bring_up_to_date(struct process *process)
{
    settle(process, 0);
}

static void forget(struct process *process)
{
    thread_ids_forget(process, process->layer_state[LAYER_REGIONS]);
    held_rings_forget(process->layer_state[LAYER_REGIONS]);
}

/* Its one program is in the core: where a probe cannot be set, regions still come by a syscall. */
const struct layer regions_layer = {
    .readers = {{RECORD_REGION, sizeof(struct region_record), read_region}},
    .harvest = harvest,
    .tend = tend,
    .settle = settle,
    .preview = ring_events_preview,
    .bring_up_to_date = bring_up_to_date,
    .forget = forget,
};
