/* stopwatch.py, for C. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int laps;
static double lap_began, deadline;

static inline double seconds_on(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline void lap(bool lost)
{
    double now = seconds_on(CLOCK_REALTIME);

    dprintf(laps, "%.6f %.6f %.6f\n", lap_began, now, lost ? now - lap_began : 0);
    lap_began = now;
}

static inline void start_stopwatch(bool logs)
{
    const char *path = getenv("LAPS"), *length = getenv("JOB_SECONDS");

    if (!path || !length)
        exit(2);
    laps = open(logs ? path : "/dev/null", O_WRONLY | O_APPEND | O_CREAT, 0644);
    lap_began = seconds_on(CLOCK_REALTIME);
    deadline = lap_began + strtod(length, NULL);
    lap(false);
}

static inline bool running(void)
{
    return seconds_on(CLOCK_REALTIME) < deadline;
}

static inline void compute(double seconds)
{
    double until = seconds_on(CLOCK_THREAD_CPUTIME_ID) + seconds;
    volatile double sum = 0;

    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < until)
        for (int n = 0; n < 50000; n++)
            sum += n;
}
