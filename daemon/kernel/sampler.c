#include "sampler.h"

#include "cpu_events.h"
#include "images.h"
#include "lib/options/settings.h"
#include "scheduler.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned holders[SAMPLE_RATE_MAX + 1], current_rate;
static struct cpu_events clocks;

static int tune(void)
{
    unsigned rate = SAMPLE_RATE_MAX;

    while (rate && !holders[rate])
        rate--;
    if (rate == current_rate)
        return 0;
    cpu_events_detach(&clocks);
    if (!(current_rate = rate))
        return 0;
    const struct perf_event_attr clock = {.config = PERF_COUNT_SW_CPU_CLOCK,
                                          .sample_period = NS_PER_SECOND / rate,
                                          .exclude_idle = 1};

    kernel_set_tick(clock.sample_period);
    return cpu_events_attach(
        &clocks, bpf_object__find_program_by_name(scheduler_object(), "on_tick"), clock);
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
