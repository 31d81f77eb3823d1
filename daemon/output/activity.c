#include "activity.h"

void activity_add(struct activity *sum, const struct activity *more)
{
    sum->events += more->events;
    sum->bytes_read += more->bytes_read;
    sum->bytes_written += more->bytes_written;
    sum->storage_bytes += more->storage_bytes;
    sum->bytes_of_known_source += more->bytes_of_known_source;
    sum->uncounted_reads += more->uncounted_reads;
    sum->waited_reads += more->waited_reads;
    sum->mapped_bytes += more->mapped_bytes;
    for (int layer = 0; layer < LAYER_COUNT; layer++) {
        sum->layers[layer].calls += more->layers[layer].calls;
        sum->layers[layer].ns += more->layers[layer].ns;
    }
}

void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer(count));
}

void activity_to_json(const struct activity *activity, json_t *object)
{
    __auto_type layers = activity->layers;

    set_count(object, "events", activity->events);
    set_count(object, "bytes_read", activity->bytes_read);
    set_count(object, "bytes_written", activity->bytes_written);
    set_count(object, "storage_bytes", activity->storage_bytes);
    set_count(object, "bytes_of_known_source", activity->bytes_of_known_source);
    set_count(object, "uncounted_reads", activity->uncounted_reads);
    set_count(object, "waited_reads", activity->waited_reads);
    set_count(object, "mapped_bytes", activity->mapped_bytes);
    /* The protocol always has these. */
    set_count(object, "io_calls",
              layers[LAYER_POSIX].calls + layers[LAYER_AIO].calls + layers[LAYER_IO_URING].calls);
    set_count(object, "io_ns", layers[LAYER_POSIX].ns);
    set_count(object, "async_ns", layers[LAYER_AIO].ns + layers[LAYER_IO_URING].ns);
    set_count(object, "faults", layers[LAYER_FAULTS].calls);
    set_count(object, "fault_ns", layers[LAYER_FAULTS].ns);
    set_count(object, "stdio_calls", 0);
    set_count(object, "stdio_ns", 0);
#define LAYER(id, name, ...)                                         \
    if (layers[LAYER_##id].calls) {                                  \
        set_count(object, #name "_calls", layers[LAYER_##id].calls); \
        set_count(object, #name "_ns", layers[LAYER_##id].ns);       \
    }
#include "bpf/layer_table.h"
#undef LAYER
}
