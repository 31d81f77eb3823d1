#include "region_event.h"

#include "daemon/recording/deliver.h"
#include "lib/protocol/wrapped_calls.h"
#include "probe_record.h"
#include "wrapped_calls.h"

int region_deliver(struct process *process, const struct region_record *record, size_t size)
{
    static const uint8_t kinds[] = {
        [DFTRACER_PROBE_REGION] = EVENT_SPAN,
        [DFTRACER_PROBE_METADATA] = EVENT_METADATA,
        [DFTRACER_PROBE_APP_METADATA] = EVENT_APP_METADATA,
        [DFTRACER_PROBE_MARK_USED] = EVENT_MARK_USED,
    };
    CLEANUP(probe_event_free) struct probe_event probe;
    struct event *event = &probe.event;

    if (!probe_event_read(&probe, record, size) || !probe.head.kind ||
        probe.head.kind >= ARRAY_SIZE(kinds))
        return -EINVAL;
    event->kind = kinds[probe.head.kind];
    event->flags = (probe.head.flags & DFTRACER_PROBE_TRUNCATED ? EVENT_TRUNCATED : 0) |
                   (probe.head.flags & DFTRACER_PROBE_UNFINISHED ? EVENT_UNFINISHED : 0);
    if (event->kind == EVENT_SPAN && DFT_IS_WRAPPED(probe.head.level))
        return wrapped_deliver(process, record->header.audience, &probe);
    event->layer = LAYER_REGIONS;
    event->traits |= EVENT_IS_REGION;
    if (event->kind != EVENT_SPAN) {
        event->start_ns = event->end_ns = 0; /* these have no time */
    } else if (probe.head.level) {
        probe.args[0] = INTEGER_ARG("level", probe.head.level);
        event->args--;
        event->arg_count++;
    }
    deliver_event(process, record->header.audience, event);
    return 0;
}
