/*
 * CLOCK_MONOTONIC for one thread, at less than half its cost. For some microseconds after each
 * true reading, the time is told from the CPU's counter. It then runs early, by less than 0.2 µs.
 */
#ifndef DFT_CLOCK_H
#define DFT_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

#define DFT_SPAN_TICKS 32768 /* for which one true reading serves */

struct dft_reading {
    uint64_t ticks, ns;
};

/* All zeroes at first. A signal handler may use it at any instant. */
struct dft_clock {
    volatile struct dft_reading last; /* of no use while its `ticks` are 0 */
    volatile uint64_t ns_per_tick;    /* times 2^32 */
    volatile bool is_being_set;
    struct dft_reading rate_since;
    uint64_t last_rate;
};

uint64_t dft_true_ns(void);
/* Returns the true time, and notes it for dft_clock_read. */
uint64_t dft_clock_set(struct dft_clock *clock, uint64_t ticks);

/* Only where the kernel's own clock is the counter, which it has then found the same on all CPUs.
 */
static inline uint64_t dft_clock_read(struct dft_clock *clock)
{
#ifdef __x86_64__
    uint64_t since = clock->last.ticks, ns = clock->last.ns, rate = clock->ns_per_tick;
    uint64_t ticks = __builtin_ia32_rdtsc();

    if (ticks - since < DFT_SPAN_TICKS && since == clock->last.ticks)
        return ns + ((ticks - since) * rate >> 32);
    return dft_clock_set(clock, ticks);
#else
    (void)clock;
    return dft_true_ns();
#endif
}

#endif
