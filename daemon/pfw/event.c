#include "event.h"

#include "daemon/output/activity.h"

void event_count(struct activity *activity, const struct event *event, const struct call_sums *sums)
{
    activity->events += sums->calls;
    if (event->traits & (EVENT_IS_INCIDENTAL | EVENT_IS_REGION))
        return;
    activity->layers[event->layer].calls += sums->calls;
    activity->layers[event->layer].ns += sums->ns;
    if (event->traits & (EVENT_READS | EVENT_WRITES))
        *(event->traits & EVENT_READS ? &activity->bytes_read : &activity->bytes_written) +=
            sums->bytes;
    if (event->layer == LAYER_MAPPED) {
        activity->mapped_bytes += sums->storage_bytes;
    } else if (event->traits & EVENT_HAS_WAITED) {
        activity->uncounted_reads += sums->calls;
        activity->waited_reads += sums->storage_bytes;
    } else if (event->traits & EVENT_HAS_STORAGE_BYTES) {
        activity->storage_bytes += sums->storage_bytes;
        activity->bytes_of_known_source += event->traits & EVENT_READS ? sums->bytes : 0;
    }
}
