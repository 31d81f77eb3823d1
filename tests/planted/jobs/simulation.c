/* simulation journal|mutex|readahead: a threaded C program. */
#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "tests/planted/jobs/stopwatch.h"

static char block[1 << 16];
static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;
static sem_t room, filled;

/* Syncs each record to the machine's own disk. */
static void journal(void)
{
    int fd = open("journal.bin", O_WRONLY | O_CREAT, 0644);

    while (running()) {
        compute(0.01);
        lap(false);
        while (seconds_on(CLOCK_REALTIME) < lap_began + 0.025)
            if (write(fd, block, 200) < 0 || fsync(fd))
                err(1, "journal.bin");
        lap(true);
    }
}

static void *rebuild_table(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&table);
        compute(0.04);
        pthread_mutex_unlock(&table);
        usleep(30000);
    }
    return unused;
}

static void mutex(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, rebuild_table, NULL);
    while (running()) {
        pthread_mutex_lock(&table);
        lap(true);
        pthread_mutex_unlock(&table);
        compute(0.005);
        lap(false);
    }
}

static void *read_blocks(void *unused)
{
    int fd = open("data/array.bin", O_RDONLY);

    while (!sem_wait(&room) && read(fd, block, sizeof(block)) > 0)
        sem_post(&filled);
    return unused;
}

static void read_ahead(void)
{
    pthread_t thread;

    sem_init(&room, 0, 4);
    sem_init(&filled, 0, 0);
    pthread_create(&thread, NULL, read_blocks, NULL);
    while (running()) {
        sem_wait(&filled);
        lap(true);
        sem_post(&room);
        compute(0.03);
        lap(false);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    start_stopwatch(true);
    if (!strcmp(argv[1], "journal"))
        journal();
    else if (!strcmp(argv[1], "mutex"))
        mutex();
    else
        read_ahead();
    return 0;
}
