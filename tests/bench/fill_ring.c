/*
 * fill_ring pread FILE COUNT THREADS    cached 4 KiB preads
 * fill_ring files FOLDER COUNT THREADS  open, fstat, read and close of each of FOLDER/0 and on,
 * once The threads share out the COUNT rounds. Prints a line when all are done.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLOCK 4096
#define BLOCKS 256
#define THREADS_MAX 64

static const char *place;
static long count, thread_count;

static void *preads(void *first)
{
    char buffer[BLOCK];
    int fd = open(place, O_RDONLY);

    for (long i = *(long *)first; i < count; i += thread_count)
        if (pread(fd, buffer, BLOCK, i / thread_count % BLOCKS * BLOCK) != BLOCK)
            err(1, "%s", place);
    close(fd);
    return NULL;
}

static void *files(void *first)
{
    char buffer[BLOCK], path[4096];
    struct stat status;

    for (long i = *(long *)first; i < count; i += thread_count) {
        snprintf(path, sizeof(path), "%s/%ld", place, i);
        int fd = open(path, O_RDONLY);

        if (fd < 0 || fstat(fd, &status) || read(fd, buffer, BLOCK) != BLOCK || close(fd))
            err(1, "%s", path);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS_MAX];
    long firsts[THREADS_MAX];

    if (argc != 5 || (thread_count = strtol(argv[4], NULL, 10)) < 1 || thread_count > THREADS_MAX)
        errx(2, "usage: fill_ring pread|files PATH COUNT THREADS");
    place = argv[2];
    count = strtol(argv[3], NULL, 10);
    for (long i = 0; i < thread_count; i++) {
        firsts[i] = i;
        if (pthread_create(&threads[i], NULL, strcmp(argv[1], "pread") ? files : preads,
                           &firsts[i]))
            errx(1, "cannot start a thread");
    }
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    puts("done");
    return 0;
}
