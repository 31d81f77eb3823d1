#include "cpu_events.h"

#include "lib/base/basics.h"
#include "loader.h"

#include <sys/syscall.h>

static int attach_to_cpu(struct cpu_events *events, struct bpf_program *program,
                         struct perf_event_attr *event, int cpu)
{
    AUTO_CLOSE int fd = syscall(SYS_perf_event_open, event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno == ENODEV ? 0 : -errno; /* offline */
    if (!(events->links[events->count] = bpf_program__attach_perf_event(program, fd)))
        return -errno;
    events->count++;
    take_fd(&fd); /* the link's */
    return 0;
}

int cpu_events_attach(struct cpu_events *events, struct bpf_program *program,
                      struct perf_event_attr event)
{
    int cpus = libbpf_num_possible_cpus(), result = loader_require(program);

    event.type = PERF_TYPE_SOFTWARE;
    event.size = sizeof(event);
    event.disabled = 1;
    events->links = must(reallocarray(events->links, events->count + cpus, sizeof(void *)));
    for (int cpu = 0; cpu < cpus && !result; cpu++)
        result = attach_to_cpu(events, program, &event, cpu);
    return result;
}

void cpu_events_detach(struct cpu_events *events)
{
    while (events->count)
        bpf_link__destroy(events->links[--events->count]);
    free(events->links);
    events->links = NULL;
}
