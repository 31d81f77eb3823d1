/*
 * Usage: varied SEED THREADS. Marks regions that are much alike, and prints what each should come
 * out as: thread, name, level, two tags, and the true clock around its start and around its end.
 */
#include <dftracer/dftracer.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define REGIONS 24000
#define THREADS_MAX 100

static unsigned first_seed;
static int share;

static long long now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Returns how many regions it has marked. */
static int mark(unsigned *seed, int level, FILE *log)
{
    static const char *const names[] = {"load", "step", "save", "a_name_of_another_length"};
    char name[300], text[300];
    int form = rand_r(seed) % 16, count = 1;
    long long number = form & 1 ? rand_r(seed) * 0x10001LL : 7;
    struct dftracer_region region;

    snprintf(name, sizeof(name), "%s%0*d", names[rand_r(seed) % 4], rand_r(seed) % 200 ? 1 : 250,
             rand_r(seed) % 8 == 0);
    snprintf(text, sizeof(text), "%0*d", rand_r(seed) % 8 ? 5 : 1 + rand_r(seed) % 250,
             rand_r(seed) % 2);

    long long before_start = now();
    struct DFTracerData *data = dftracer_begin(&region, name, "varied");
    long long after_start = now();

    if (form == 15)
        dftracer_set_string(data, "number", "to be replaced", 0);
    if (form & 2)
        dftracer_set_int(data, "number", number, 0);
    while (level < 4 && rand_r(seed) % 3 == 0)
        count += mark(seed, level + 1, log);
    if (form & 4)
        dftracer_set_string(data, "text", text, 0);
    if (rand_r(seed) % 3000 == 0)
        usleep(rand_r(seed) % 4 ? 5000 : 140000); /* longer than a repeat can tell */

    long long before_end = now();
    dftracer_end(data);
    long long after_end = now();

    fprintf(log, "%d %s %d %lld %s %lld %lld %lld %lld\n", gettid(), name, level,
            form & 2 ? number : -1, form & 4 ? text : "-", before_start, after_start, before_end,
            after_end);
    return count;
}

static void *work(void *number)
{
    unsigned seed = first_seed + (unsigned)(long)number;

    for (int count = 0; count < share;)
        count += mark(&seed, 1, stdout);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS_MAX];
    long count = argc == 3 ? atol(argv[2]) : 0;

    if (count < 1 || count > THREADS_MAX)
        return 2;
    first_seed = 1000 * atoi(argv[1]);
    share = REGIONS / count;
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, (void *)i) != 0)
            return 3;
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
