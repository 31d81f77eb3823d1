#include "clock.h"

#include <time.h>

#define READING_TICKS_MAX 384 /* a reading that took longer was interrupted */
#define RATE_TICKS (1 << 20)  /* over which the rate is measured */
#define MARGIN(rate) ((rate) >> 10)

uint64_t dft_true_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#ifdef __x86_64__
/* NTP bends the rate, and a suspension breaks it, so it counts only if two measures agree. */
static void measure_rate(struct dft_clock *clock, struct dft_reading now)
{
    uint64_t ticks = now.ticks - clock->rate_since.ticks, ns = now.ns - clock->rate_since.ns;

    if (ticks < RATE_TICKS)
        return;

    uint64_t rate = ns >> 32 ? 0 : (ns << 32) / ticks;
    bool is_steady = rate - clock->last_rate + MARGIN(rate) < 2 * MARGIN(rate);

    /* A little slow, so that the next true reading is no step back. */
    clock->ns_per_tick = is_steady ? rate - MARGIN(rate) : 0;
    clock->last_rate = rate;
    clock->rate_since = now;
}

uint64_t dft_clock_set(struct dft_clock *clock, uint64_t ticks)
{
    struct dft_reading now = {.ns = dft_true_ns()};

    now.ticks = __builtin_ia32_rdtsc();
    if (clock->is_being_set || now.ticks - ticks > READING_TICKS_MAX)
        return now.ns;
    clock->is_being_set = true;
    clock->last.ticks = 0;
    measure_rate(clock, now);
    clock->last.ns = now.ns;
    clock->last.ticks = clock->ns_per_tick ? now.ticks : 0;
    clock->is_being_set = false;
    return now.ns;
}
#endif
