/* What mapped files take from storage, and how long threads wait for it. */
#include "daemon/kernel/cpu_events.h"
#include "daemon/kernel/mm_features.h"
#include "daemon/kernel/programs.h"
#include "daemon/kernel/wait_calls.h"
#include "daemon/meters/meters.h"
#include "daemon/recording/deliver.h"
#include "layer.h"

#ifdef __x86_64__
static const char *const on_all_faults[] = {"on_user_fault", "on_kernel_fault"};
#else
static const char *const on_all_faults[] = {"on_any_fault", NULL};
#endif
static const char *const on_file_faults[] = {"on_file_fault", "on_pages_mapped"};

static const char *programs[5] = {"on_new_pages", "on_fault_end"};
static bool sees_file_faults;
static struct cpu_events events;

static bool choose_programs(void)
{
    /* The portable variant does as older kernels must, so that their way is tested anywhere. */
    sees_file_faults = !equals(programs_variant(), "portable") && kernel_traces_file_faults();
    memcpy(&programs[2], sees_file_faults ? on_file_faults : on_all_faults, sizeof(on_all_faults));
    return true;
}

static int attach_to(uint64_t config, const char *program)
{
    return cpu_events_attach(&events, program_named(program),
                             (struct perf_event_attr){.config = config,
                                                      .sample_period = 1,
                                                      .sample_type = PERF_SAMPLE_ADDR});
}

static void detach(void)
{
    cpu_events_detach(&events);
}

static int attach(void)
{
    int result = attach_to(PERF_COUNT_SW_PAGE_FAULTS_MAJ, "on_fault_end");

    if (!result && equals(programs[2], "on_any_fault"))
        result = attach_to(PERF_COUNT_SW_PAGE_FAULTS, "on_any_fault");
    /* There, a fault that only waits is counted as minor. */
    if (!result && !sees_file_faults && kernel_locks_each_mapping())
        result = attach_to(PERF_COUNT_SW_PAGE_FAULTS_MIN, "on_fault_end");
    if (result)
        detach();
    return result;
}

static int read_page_in(struct process *process, const void *bytes,
                        size_t size __attribute__((unused)))
{
    const struct page_in_record *record = bytes;
    const struct arg args[] = {INTEGER_ARG("ret", 0), INTEGER_ARG("offset", record->offset),
                               INTEGER_ARG("storage_bytes", record->storage_bytes)};
    struct target target;
    const struct event event = {
        .name = "page_in",
        .category = "MMAP",
        .layer = LAYER_MAPPED,
        .traits = EVENT_IS_SUMMABLE | EVENT_HAS_STORAGE_BYTES,
        .call_class = CLASS_MAPPED,
        .tid = {record->header.tid[0], record->header.tid[1]},
        .start_ns = record->start_ns,
        .end_ns = record->end_ns,
        .target = &target,
        .args = args,
        .arg_count = ARRAY_SIZE(args),
        .storage_bytes = record->storage_bytes,
        .syscall = record->nr < 0 ? NULL : wait_call_name((int)record->nr),
    };
    int result = process_find_file(process, record->file_id, &target);

    if (!result && meters_are_on)
        meters_count(process, record->header.audience, &event);
    if (!result)
        deliver_event(process, record->header.audience, &event);
    return result;
}

const struct layer mapped_layer = {
    .programs = programs,
    .is_supported = choose_programs,
    .attach = attach,
    .detach = detach,
    .readers = {{RECORD_PAGE_IN, sizeof(struct page_in_record), read_page_in}},
};
