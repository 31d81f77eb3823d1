/*
 * For each line on stdin, two threads on the last CPU wake each other. Prints the ns of CPU time
 * for a context switch, in the median burst: an interrupt or another task spoils only a few.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define BURSTS 9
#define ROUNDS 100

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
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double burst(void)
{
    long before, after;
    double start = seconds_and_switches(&before);
    char byte = 0;

    for (int i = 0; i < ROUNDS; i++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            exit(1);
    double seconds = seconds_and_switches(&after) - start;

    return seconds * 1e9 / (after - before);
}

static int compare(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;

    return (a > b) - (a < b);
}

static int keep_to_last_cpu(void)
{
    int last = CPU_SETSIZE - 1;
    cpu_set_t cpus;

    if (sched_getaffinity(0, sizeof(cpus), &cpus))
        return -1;
    while (!CPU_ISSET(last, &cpus))
        last--;
    CPU_ZERO(&cpus);
    CPU_SET(last, &cpus);
    return sched_setaffinity(0, sizeof(cpus), &cpus);
}

int main(void)
{
    pthread_t thread;
    double ns[BURSTS];
    char line[16];

    if (keep_to_last_cpu() || pipe(there) || pipe(back) ||
        pthread_create(&thread, NULL, echo, NULL))
        return 1;
    while (fgets(line, sizeof(line), stdin)) {
        for (int i = 0; i < BURSTS; i++)
            ns[i] = burst();
        qsort(ns, BURSTS, sizeof(*ns), compare);
        printf("%.1f\n", ns[BURSTS / 2]);
        fflush(stdout);
    }
    return 0;
}
