#include "event.h"

#include "daemon/output/activity.h"

const char posix_category[] = "POSIX";

void count_calls(struct activity *activity, enum layer_id layer, unsigned traits,
                 const struct call_sums *sums)
{
    activity->events += sums->calls;
    if (traits & (EVENT_IS_INCIDENTAL | EVENT_IS_REGION))
        return;
    activity->layers[layer].calls += sums->calls;
    activity->layers[layer].ns += sums->ns;
    if (traits & (EVENT_READS | EVENT_WRITES))
        *(traits & EVENT_READS ? &activity->bytes_read : &activity->bytes_written) += sums->bytes;
    if (layer == LAYER_MAPPED) {
        activity->mapped_bytes += sums->storage_bytes;
    } else if (traits & EVENT_HAS_WAITED) {
        activity->uncounted_reads += sums->calls;
        activity->waited_reads += sums->storage_bytes;
    } else if (traits & EVENT_HAS_STORAGE_BYTES) {
        activity->storage_bytes += sums->storage_bytes;
        activity->bytes_of_known_source += traits & EVENT_READS ? sums->bytes : 0;
    }
}

void event_count(struct activity *activity, const struct event *event, const struct call_sums *sums)
{
    count_calls(activity, event->layer, event->traits, sums);
}
