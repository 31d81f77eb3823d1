/*
 * crowd THREADS ROUNDS exit|fork|exec|kill: after a line on stdin, each thread makes the calls that
 * tests/faults/test_many_threads.py expects of it. The first does the deed halfway, while the
 * others go on. A child, or the next program, is another crowd. `progress` has each thread's id and
 * how many calls it has finished.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS_MAX 64
#define NEW_FILE_EVERY 100

static struct progress {
    volatile int64_t tid, calls;
} * progress;
static long thread_count, rounds, first_number;
static char **arguments;

static void run_next_crowd(void)
{
    execl("/proc/self/exe", "crowd", arguments[1], arguments[2], "next", NULL);
    err(1, "exec");
}

static void do_the_deed(const char *deed)
{
    if (strcmp(deed, "kill") == 0)
        kill(getpid(), SIGKILL);
    if (strcmp(deed, "exec") == 0 || (strcmp(deed, "fork") == 0 && fork() == 0))
        run_next_crowd();
}

#define COUNTED(call)         \
    ({                        \
        long result = (call); \
        own->calls++;         \
        result;               \
    })

static void use_new_file(struct progress *own, long round)
{
    struct stat status;
    char path[64], byte;

    sprintf(path, "data/%ld-%ld", own - progress, round);
    int fd = COUNTED(open(path, O_WRONLY | O_CREAT, 0644));

    COUNTED(pwrite(fd, "x", 1, round));
    COUNTED(read(fd, &byte, 1));
    COUNTED(close(fd));
    COUNTED(stat(path, &status));
}

static void *work(void *argument)
{
    struct progress *own = argument;
    char bytes[8];

    own->tid = syscall(SYS_gettid);
    int fd = COUNTED(open("data/shared", O_RDONLY));

    for (long round = 0; round < rounds; round++) {
        if (own == progress && round == rounds / 2)
            do_the_deed(arguments[3]);
        if (round % NEW_FILE_EVERY == 0)
            use_new_file(own, round);
        COUNTED(pread(fd, bytes, 1 + (own - progress) % sizeof(bytes), round));
    }
    return NULL;
}

int main(int argc, char **argv)
{
    const size_t size = 2 * THREADS_MAX * sizeof(*progress);
    int fd = open("progress", O_RDWR | O_CREAT, 0644);
    pthread_t threads[THREADS_MAX];

    if (argc != 4 || (thread_count = strtol(argv[1], NULL, 10)) > THREADS_MAX)
        errx(2, "usage: crowd THREADS ROUNDS exit|fork|exec|kill");
    arguments = argv;
    rounds = strtol(argv[2], NULL, 10);
    if (ftruncate(fd, size) ||
        (progress = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        err(1, "progress");
    if (strcmp(argv[3], "next") == 0)
        first_number = thread_count;
    else if (getchar() == EOF)
        return 1;
    for (long i = 0; i < thread_count; i++)
        if (pthread_create(&threads[i], NULL, work, &progress[first_number + i]))
            errx(1, "cannot start a thread");
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    wait(NULL);
    return 0;
}
