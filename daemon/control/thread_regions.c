#include "thread_regions.h"

#include "daemon/layers/ring_events.h"
#include "daemon/shards/shares.h"

#include <sys/param.h>

#define NAMES_MAX 8 /* the innermost */
#define STATUS_THREADS_MAX 8

static json_t *thread_in(json_t *threads, uint32_t own_tid)
{
    AUTO_FREE char *key = format_string("%u", own_tid);

    if (!json_object_get(threads, key))
        json_object_set_new(threads, key, json_pack("{s[]}", "regions"));
    return json_object_get(threads, key);
}

static void add_region(const struct region_sighting *region, void *threads)
{
    json_t *thread = thread_in(threads, region->own_tid);
    json_t *names = json_object_get(thread, "regions");
    uint64_t time_ns = now_ns();

    if (json_array_size(names) == NAMES_MAX)
        json_array_remove(names, 0);
    json_array_append_new(names, json_name(region->name));
    set_count(thread, "tid", region->tid);
    json_object_set_new(
        thread, "age_seconds",
        json_real((double)(time_ns - MIN(region->start_ns, time_ns)) / NS_PER_SECOND));
}

static void add_threads(struct member *member, void *threads)
{
    ring_events_visit_open(member->process, member->entry->view % VIEWS, add_region, threads);
}

json_t *thread_regions_of_member(struct member *member)
{
    json_auto_t *threads = json_object();
    json_t *list = json_array(), *thread;
    const char *key;

    add_threads(member, threads);
    json_object_foreach (threads, key, thread)
        if (json_array_size(list) < STATUS_THREADS_MAX)
            json_array_append(list, thread);
    return list;
}

json_t *thread_regions_of_process(int proc)
{
    int serial = kernel_find(proc);
    const struct process_entry *entry = serial > 0 ? kernel_process(serial) : NULL;
    uint8_t audience = entry ? audience_of_regions(entry) : 0;
    json_t *threads = audience ? json_object() : NULL;

    if (threads)
        shares_visit_member(serial, entry->places[__builtin_ctz(audience)].recording, add_threads,
                            threads);
    return threads;
}

json_t *thread_regions_find(const json_t *threads, pid_t own_tid)
{
    AUTO_FREE char *key = format_string("%d", own_tid);

    return json_object_get(json_object_get(threads, key), "regions");
}
