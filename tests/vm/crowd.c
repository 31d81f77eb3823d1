/*
 * crowd THREADS CALLS WORKERS: each thread makes CALLS reads of data/f, while the first also forks
 * WORKERS children, a few at a time, that write once each.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS_MAX 64
#define AT_A_TIME 4

static int fd;
static long calls;

static void *read_on(void *unused)
{
    char byte;

    for (long i = 0; i < calls; i++)
        if (pread(fd, &byte, 1, 0) < 0)
            exit(1);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS_MAX];
    long count = argc == 4 ? strtol(argv[1], NULL, 10) : 0;

    if (count < 1 || count > THREADS_MAX)
        return 2;
    calls = strtol(argv[2], NULL, 10);
    fd = open("data/f", O_RDWR | O_CREAT, 0644);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, read_on, NULL);
    for (long i = 0, workers = strtol(argv[3], NULL, 10); i < workers; i++) {
        if (i >= AT_A_TIME)
            wait(NULL);
        if (fork() == 0)
            _exit(pwrite(fd, "x", 1, i) != 1);
    }
    while (wait(NULL) > 0)
        ;
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
