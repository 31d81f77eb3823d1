/* For each line on stdin, two threads on one CPU wake each other. Prints ns for a context switch.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 50000

static int there[2], back[2];

static void *echo(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
        ;
    return unused;
}

static double seconds_and_switches(long *switches)
{
    struct timespec time;
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    *switches = usage.ru_nvcsw + usage.ru_nivcsw;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void)
{
    pthread_t thread;
    cpu_set_t one;
    char line[16];

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) || pipe(there) || pipe(back) ||
        pthread_create(&thread, NULL, echo, NULL))
        return 1;
    while (fgets(line, sizeof(line), stdin)) {
        long before, after;
        double start = seconds_and_switches(&before);

        for (int i = 0; i < ROUNDS; i++)
            if (write(there[1], line, 1) != 1 || read(back[0], line, 1) != 1)
                return 1;
        double seconds = seconds_and_switches(&after) - start;

        printf("%.1f\n", seconds * 1e9 / (after - before));
        fflush(stdout);
    }
    return 0;
}
