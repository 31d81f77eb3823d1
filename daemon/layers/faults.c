/* Page faults on mapped files. */
#include "daemon/kernel/programs.h"
#include "daemon/recording/deliver.h"
#include "layer.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>

static const struct {
    const char *program;
    uint64_t event;
} hooks[] = {
    {"on_fault", PERF_COUNT_SW_PAGE_FAULTS},
    {"on_minor_fault", PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"on_major_fault", PERF_COUNT_SW_PAGE_FAULTS_MAJ},
};

static struct bpf_link **links;
static size_t link_count;

static void detach(void)
{
    while (link_count)
        bpf_link__destroy(links[--link_count]);
    free(links);
    links = NULL;
}

/* For the whole CPU: an event that the job inherited could make its fork fail. */
static int attach_to_cpu(size_t hook, int cpu)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(event),
        .config = hooks[hook].event,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_ADDR,
        .exclude_kernel = 1,
        .disabled = 1,
    };
    AUTO_CLOSE int fd = syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno == ENODEV ? 0 : -errno; /* offline */
    links[link_count] = bpf_program__attach_perf_event(program_named(hooks[hook].program), fd);
    if (!links[link_count])
        return -errno;
    link_count++;
    take_fd(&fd); /* the link's */
    return 0;
}

static int attach(void)
{
    int cpus = libbpf_num_possible_cpus(), result = 0;

    links = must(calloc(cpus * ARRAY_SIZE(hooks), sizeof(*links)));
    for (size_t hook = 0; hook < ARRAY_SIZE(hooks); hook++)
        for (int cpu = 0; cpu < cpus && !result; cpu++)
            result = attach_to_cpu(hook, cpu);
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
