/* Page faults on mapped files. */
#include "daemon/kernel/cpu_events.h"
#include "daemon/kernel/programs.h"
#include "daemon/recording/deliver.h"
#include "layer.h"

static const struct {
    const char *program;
    uint64_t event;
} hooks[] = {
    {"on_fault", PERF_COUNT_SW_PAGE_FAULTS},
    {"on_minor_fault", PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"on_major_fault", PERF_COUNT_SW_PAGE_FAULTS_MAJ},
};

static struct cpu_events events;

static void detach(void)
{
    cpu_events_detach(&events);
}

static int attach(void)
{
    struct perf_event_attr event = {
        .sample_period = 1, .sample_type = PERF_SAMPLE_ADDR, .exclude_kernel = 1};
    int result = 0;

    for (size_t i = 0; i < ARRAY_SIZE(hooks) && !result; i++) {
        event.config = hooks[i].event;
        result = cpu_events_attach(&events, program_named(hooks[i].program), event);
    }
    if (result)
        detach();
    return result;
}

static bool is_supported(void)
{
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_find_vma, NULL) > 0;
}

static int read_fault(struct process *process, const void *bytes,
                      size_t size __attribute__((unused)))
{
    const struct fault_record *record = bytes;
    const struct arg args[] = {INTEGER_ARG("ret", 0), INTEGER_ARG("offset", record->offset)};
    struct target target;
    const struct event event = {
        .name = record->major ? "major_fault" : "minor_fault",
        .category = "MMAP",
        .layer = LAYER_FAULTS,
        .tid = {record->header.tid[0], record->header.tid[1]},
        .start_ns = record->start_ns,
        .end_ns = record->end_ns,
        .target = &target,
        .args = args,
        .arg_count = ARRAY_SIZE(args),
    };
    int result = process_find_file(process, record->file_id, &target);

    if (!result)
        deliver_event(process, record->header.audience, &event);
    return result;
}

const struct layer faults_layer = {
    .programs = PROGRAMS("on_fault", "on_minor_fault", "on_major_fault"),
    .is_supported = is_supported,
    .attach = attach,
    .detach = detach,
    .readers = {{RECORD_FAULT, sizeof(struct fault_record), read_fault}},
};
