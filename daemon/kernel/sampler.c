#include "sampler.h"

#include "images.h"
#include "lib/options/settings.h"
#include "scheduler.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned holders[SAMPLE_RATE_MAX + 1], current_rate;
static struct bpf_link **links;
static size_t link_count;

/* For the whole CPU: an event that the job inherited could make its fork fail. */
static int start_on(int cpu, uint64_t tick_ns)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(event),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = tick_ns,
        .exclude_idle = 1,
        .disabled = 1,
    };
    AUTO_CLOSE int fd = syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno == ENODEV ? 0 : -errno; /* offline */
    links[link_count] = bpf_program__attach_perf_event(
        bpf_object__find_program_by_name(scheduler_object(), "on_tick"), fd);
    if (!links[link_count])
        return -errno;
    link_count++;
    take_fd(&fd); /* the link's */
    return 0;
}

static int tune(void)
{
    int cpus = libbpf_num_possible_cpus(), result = 0;
    unsigned rate = SAMPLE_RATE_MAX;

    while (rate && !holders[rate])
        rate--;
    if (rate == current_rate)
        return 0;
    while (link_count)
        bpf_link__destroy(links[--link_count]);
    links = links ?: must(calloc(cpus, sizeof(void *)));
    if ((current_rate = rate))
        kernel_set_tick(NS_PER_SECOND / rate);
    for (int cpu = 0; rate && cpu < cpus && !result; cpu++)
        result = start_on(cpu, NS_PER_SECOND / rate);
    return result;
}

int sampler_hold(unsigned rate)
{
    LOCKED(&mutex);

    if (rate > SAMPLE_RATE_MAX)
        return -EINVAL;
    holders[rate]++;
    int result = tune();

    if (result) {
        holders[rate]--;
        tune();
    }
    return result;
}

void sampler_drop(unsigned rate)
{
    LOCKED(&mutex);

    holders[rate]--;
    tune();
}
