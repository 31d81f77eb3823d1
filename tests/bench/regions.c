/*
 * Prints what a region costs in nanoseconds, of this thread's CPU time and of elapsed time.
 * Builds as C and as C++, against either tracer.
 * Usage: regions COUNT ROUNDS [wait]. With no arguments, or with `wait`, it first waits for input.
 */
#include <dftracer/dftracer.h>

#ifdef LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"
#endif

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define STEP static __attribute__((noinline)) void

static void nothing(void)
{
}

/* A call that the compiler cannot see into, and cannot turn into a jump. */
static void (*volatile work)(void) = nothing;
#define WORK() \
    work();    \
    __asm__("")

#define ONE_IN_FOUR(turn, name)        \
    if (index % 4 == (turn)) {         \
        DFTRACER_C_REGION_START(name); \
        WORK();                        \
        DFTRACER_C_REGION_END(name);   \
    }

STEP bare(int index)
{
    (void)index;
    WORK();
}

STEP instrumented(int index)
{
    (void)index;
#if defined(LTTNG)
    lttng_ust_tracepoint(bench, begin, "step");
    WORK();
    lttng_ust_tracepoint(bench, end);
#elif defined(NAMES)
    ONE_IN_FOUR(0, step_load_the_next_batch);
    ONE_IN_FOUR(1, step_forward);
    ONE_IN_FOUR(2, step_backward);
    ONE_IN_FOUR(3, step_update_the_weights);
#elif defined(HEAP)
    DFTRACER_CPP_REGION_START(step);
    WORK();
    DFTRACER_CPP_REGION_END(step);
#elif defined(__cplusplus)
    DFTRACER_CPP_REGION(step);
    WORK();
#else
    DFTRACER_C_REGION_START(step);
#ifdef TAGS
    DFTRACER_C_REGION_UPDATE_INT(step, "index", index);
    DFTRACER_C_REGION_UPDATE_STR(step, "phase", "train");
#endif
    WORK();
    DFTRACER_C_REGION_END(step);
#endif
}

struct cost {
    double cpu, elapsed;
};

static double read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static struct cost cost_of(void (*volatile step)(int), int count)
{
    struct cost cost = {read_clock(CLOCK_THREAD_CPUTIME_ID), read_clock(CLOCK_MONOTONIC)};

    for (int index = 0; index < count; index++)
        step(index);
    cost.elapsed = (read_clock(CLOCK_MONOTONIC) - cost.elapsed) / count;
    cost.cpu = (read_clock(CLOCK_THREAD_CPUTIME_ID) - cost.cpu) / count;
    return cost;
}

int main(int argc, char **argv)
{
    DFTRACER_C_INIT(NULL, NULL, NULL);
    if (argc != 3) {
        puts("waiting");
        fflush(stdout);
        if (getchar() == EOF || argc < 3)
            return 0;
    }

    int count = atoi(argv[1]);
    for (int round = atoi(argv[2]); round > 0; round--) {
        struct cost with = cost_of(instrumented, count), without = cost_of(bare, count);

        printf("%f %f\n", with.cpu - without.cpu, with.elapsed - without.elapsed);
    }
    DFTRACER_C_FINI();
    return 0;
}
