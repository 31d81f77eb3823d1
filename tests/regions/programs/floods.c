/*
 * Usage: floods THREADS REGIONS [PER-SECOND]. The threads share the regions and the rate. It pauses
 * for input, and floods once for each line of it. FLOODS_TAG is a tag for them all.
 */
#include <dftracer/dftracer.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define THREADS_MAX 1024
#define BATCH 1000

static const char *tag;
static long share, nanoseconds_per_batch;

static void *flood(void *unused)
{
    struct timespec due;

    clock_gettime(CLOCK_MONOTONIC, &due);
    for (long done = 1; done <= share; done++) {
        DFTRACER_C_REGION_START(step);
        if (tag)
            DFTRACER_C_REGION_UPDATE_STR(step, "tag", tag);
        DFTRACER_C_REGION_END(step);
        if (!nanoseconds_per_batch || done % BATCH)
            continue;
        due.tv_nsec += nanoseconds_per_batch;
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    return unused;
}

static int pause_for_test(void)
{
    printf("paused %d\n", getpid());
    fflush(stdout);
    return getchar();
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS_MAX];
    long count = argc > 2 ? atol(argv[1]) : 0;

    if (count < 1 || count > THREADS_MAX)
        return 2;
    tag = getenv("FLOODS_TAG");
    share = atol(argv[2]) / count;
    nanoseconds_per_batch = argc > 3 ? 1000000000L * BATCH * count / atol(argv[3]) : 0;
    while (pause_for_test() != EOF) {
        for (long i = 0; i < count; i++)
            if (pthread_create(&threads[i], NULL, flood, NULL) != 0)
                return 3;
        for (long i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
    }
    return 0;
}
