/* A library that uses ITT, in C or C++. */
#define INTEL_ITTNOTIFY_API_PRIVATE
#include <ittnotify.h>

#include <pthread.h>

#define TEXT __itt_string_handle_create

static __itt_domain *early;
static __itt_id first, second;

static void *end_first(void *unused)
{
    __itt_task_end(early);
    __itt_task_end_overlapped(early, first);
    return unused;
}

#ifdef __cplusplus
extern "C"
#endif
    void
    work(void)
{
    /* ITT makes these two itself, before it loads a collector. */
    __itt_string_handle *outer = TEXT("outer");
    early = __itt_domain_create("solver");
    __itt_task_end(early);

    __itt_domain *late = __itt_domain_create("solver"), *off = __itt_domain_create("off");
    __itt_event event = __itt_event_create("event and more", 5);
    int rows = -7;
    double share = 0.25;
    pthread_t thread;

    first = __itt_id_make(&first, 0), second = __itt_id_make(&first, 1);
    __itt_task_begin(early, __itt_null, __itt_null, outer);
    __itt_task_begin_ex(late, NULL, 5, __itt_null, __itt_null, TEXT("inner"));
    __itt_metadata_add(late, __itt_null, TEXT("rows"), __itt_metadata_s32, 1, &rows);
    __itt_metadata_str_add(late, __itt_null, TEXT("file"), "a.txt and more", 5);
    __itt_task_begin_fn(late, __itt_null, __itt_null, (void *)work);
    __itt_task_end_ex(early, NULL, 6);
    __itt_task_end(early);

    __itt_task_begin_overlapped(late, first, __itt_null, TEXT("first"));
    __itt_task_begin_overlapped_ex(late, NULL, 7, second, __itt_null, TEXT("second"));
    __itt_region_begin(late, second, __itt_null, TEXT("region"));
    __itt_metadata_add(late, second, TEXT("share"), __itt_metadata_double, 1, &share);
    pthread_create(&thread, NULL, end_first, NULL);
    pthread_join(thread, NULL);
    __itt_task_end_overlapped_ex(late, NULL, 8, second);
    __itt_marker(late, __itt_null, TEXT("marker"), __itt_scope_track);
    __itt_region_end(late, second);
    __itt_task_end(late);

    for (int i = 0; i < 2; i++) {
        __itt_frame_begin_v3(late, NULL);
        __itt_event_start(event);
    }
    __itt_event_end(event);
    __itt_event_end(12345);
    __itt_frame_end_v3(late, NULL);
    __itt_frame_end_v3(late, NULL);

    off->flags = 0;
    __itt_marker(off, __itt_null, TEXT("disabled"), __itt_scope_track);
    __itt_counter_inc(__itt_counter_create("counter", "solver"));
    __itt_thread_set_name("worker");
}
