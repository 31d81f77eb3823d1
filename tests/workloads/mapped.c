/*
 * mapped WAY FILE...: brings each file into memory through a mapping, in one of the ways below.
 * "wait" maps them and closes them, says so, and goes on at a signal, with no further call.
 * Prints the bytes that the kernel counted meanwhile, and the nanoseconds that it took.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define THREADS 4
#define POPULATE_READ 22

static const char *way;
static char *bytes;
static size_t size;
static volatile sig_atomic_t may_go;

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

static void check(bool holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(1);
    }
}

static void *touch(void *unused)
{
    for (size_t at = 0; at < size; at += PAGE)
        (void)*(volatile char *)&bytes[at];
    return unused;
}

static void touch_in_threads(void)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        check(!pthread_create(&threads[i], NULL, touch, NULL), "pthread_create");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* The files lie side by side, so that one call can cover them all. */
static void map(char **paths, int count)
{
    bool stores = is("store") || is("read");
    int flags = (is("copy") ? MAP_PRIVATE : MAP_SHARED) | (is("populate") ? MAP_POPULATE : 0);

    bytes = mmap(NULL, 1ul << 36, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (int i = 0; i < count; i++) {
        int fd = open(paths[i], stores ? O_RDWR : O_RDONLY);
        struct stat status;

        check(fstat(fd, &status) == 0, paths[i]);
        check(mmap(bytes + size, status.st_size,
                   PROT_READ | (stores || is("copy") ? PROT_WRITE : 0), flags | MAP_FIXED, fd,
                   0) != MAP_FAILED,
              "mmap");
        size += status.st_size;
        close(fd);
    }
}

static void go(int signal)
{
    may_go = signal;
}

static void use(void)
{
    if (is("random"))
        check(!madvise(bytes, size, MADV_RANDOM), way);
    else if (is("sequential"))
        check(!madvise(bytes, size, MADV_SEQUENTIAL), way);
    else if (is("willneed"))
        check(!madvise(bytes, size, MADV_WILLNEED), way);
    else if (is("populate_read"))
        check(!madvise(bytes, size, POPULATE_READ), way);
    else if (is("lock"))
        check(!mlock(bytes, size), way);
    else if (is("write"))
        check(write(creat("data/written", 0600), bytes, size) == (ssize_t)size, way);
    else if (is("read"))
        check(read(open("data/source", O_RDONLY), bytes, size) == (ssize_t)size, way);
    else if (is("copy") || is("store"))
        memset(bytes, 1, size);
    else if (is("threads"))
        touch_in_threads();
    touch(NULL);
}

static long long read_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv)
{
    struct rusage before, after;

    check(argc > 2, "mapped WAY FILE...");
    way = argv[1];
    getrusage(RUSAGE_SELF, &before);
    long long start = read_clock();

    map(argv + 2, argc - 2);
    if (is("wait")) {
        signal(SIGUSR1, go);
        check(write(STDOUT_FILENO, "mapped\n", 7) == 7, "write");
        while (!may_go)
            ;
    }
    use();
    long long took = read_clock() - start;

    getrusage(RUSAGE_SELF, &after);
    printf("%ld %lld\n", (after.ru_inblock - before.ru_inblock) * 512, took);
    return 0;
}
