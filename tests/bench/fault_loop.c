/*
 * fault_loop FILE: the nanoseconds that each kind of cached fault takes, and a write that adds a
 * page to the cache. Each is the best of many short rounds, which a busy machine disturbs least.
 */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define PAGES 256
#define AROUND 16 /* the pages that one reading fault maps */
#define ROUNDS 100

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double faults(int fd, int protection, int stride)
{
    volatile char *pages =
        mmap(NULL, PAGES * PAGE, protection, MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    double best = INFINITY;

    for (int round = 0; pages != MAP_FAILED && round < ROUNDS; round++) {
        madvise((void *)pages, PAGES * PAGE, MADV_DONTNEED);
        double start = now_ns();

        for (int page = 0; page < PAGES; page += stride)
            if (protection & PROT_WRITE)
                pages[page * PAGE] = 1;
            else
                (void)pages[page * PAGE];
        double took = (now_ns() - start) * stride / PAGES;

        best = took < best ? took : best;
    }
    return best;
}

static double writes(void)
{
    static char page[PAGE];
    int fd = open(".", O_TMPFILE | O_WRONLY, 0600);
    double best = INFINITY;

    for (int round = 0; round < ROUNDS && !ftruncate(fd, 0); round++) {
        double start = now_ns();

        for (int i = 0; i < PAGES; i++)
            if (pwrite(fd, page, PAGE, (off_t)i * PAGE) != PAGE)
                return NAN;
        double took = (now_ns() - start) / PAGES;

        best = took < best ? took : best;
    }
    return best;
}

int main(int argc, char **argv)
{
    int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;

    if (fd < 0)
        return 2;
    printf("%.1f\n", faults(-1, PROT_WRITE, 1));
    printf("%.1f\n", faults(fd, PROT_READ, AROUND));
    printf("%.1f\n", faults(fd, PROT_WRITE, 1));
    printf("%.1f\n", writes());
    return 0;
}
