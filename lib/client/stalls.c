#include "stalls.h"

#include "fields.h"

json_t *stalls_in(const json_t *recording)
{
    json_auto_t *by_thread = json_object();
    json_t *stalls = json_array(), *item;
    size_t i;

    json_array_foreach (json_object_get(recording, "in_flight"), i, item) {
        json_array_append_new(stalls, item = json_copy(item));
        json_object_set(by_thread, COUNT(count_in(item, "tid")), item);
    }
    json_array_foreach (json_object_get(recording, "waits"), i, item) {
        json_t *call = json_object_get(by_thread, COUNT(count_in(item, "tid")));

        if (!call) {
            json_array_append_new(stalls, item = json_copy(item));
            json_object_set(item, "age_seconds", json_object_get(item, "blocked_s"));
        } else if (equals(text_in(call, "call"), text_in(item, "call"))) {
            json_object_update_missing(call, item);
        }
    }
    return stalls;
}

const char *call_in_words(const json_t *thread)
{
    const char *call = text_in(thread, "call");

    return equals(call, "fault") ? "a page fault" : *call ? call : "the kernel";
}

char *object_in_words(const json_t *thread)
{
    const char *peer = text_in(thread, "peer"), *file = text_in(thread, "file");
    uint64_t holder = count_in(thread, "holder_pid");

    if (holder)
        return format_string("%s, locked by process %lu", file, holder);
    return format_string("%s%s%s", *file ? file : text_in(thread, "object"), *peer ? " to " : "",
                         peer);
}
