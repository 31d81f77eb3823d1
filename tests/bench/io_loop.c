/*
 * io_loop pread FILE COUNT    cached 4 KiB preads
 * io_loop files FOLDER COUNT  open, fstat, read and close, around FOLDER/0 to FOLDER/999
 * io_loop once FOLDER COUNT   the same from FOLDER/0 upwards, so each file is read once
 * io_loop stats FOLDER COUNT  stat by path, around FOLDER/0 to FOLDER/999
 * io_loop uring FILE COUNT    the same preads through io_uring, 16 at a time
 * io_loop aio FILE COUNT      the same through Linux AIO
 * io_loop faults FILE COUNT   minor faults on a mapping
 * io_loop getppid - COUNT     the cheapest syscall
 * Prints the nanoseconds that one pass took. Linked dynamically, so that DFTracer can see it.
 *
 * With - as the count it prints its pid. Then it reads counts from stdin, and for each prints the
 * CPU time of a pass, which other processes cannot add to.
 */
#include <fcntl.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define BLOCK 4096
#define BLOCKS 256
#define FILES 1000
#define DEPTH 16

static char buffer[BLOCK];

static int kept_fd = -1;

static int kept_open(const char *path)
{
    if (kept_fd < 0)
        kept_fd = open(path, O_RDONLY);
    return kept_fd;
}

static double now_ns(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int preads(const char *path, long count)
{
    int fd = kept_open(path);

    for (long i = 0; i < count; i++)
        if (pread(fd, buffer, BLOCK, i % BLOCKS * BLOCK) != BLOCK)
            return -1;
    return 0;
}

static int read_files(const char *folder, long count, long files)
{
    static long next;
    struct stat status;
    char path[4096];

    for (long i = 0; i < count; i++) {
        snprintf(path, sizeof(path), "%s/%ld", folder, next++ % files);
        int fd = open(path, O_RDONLY);

        if (fstat(fd, &status) || read(fd, buffer, BLOCK) != BLOCK || close(fd))
            return -1;
    }
    return 0;
}

static int small_files(const char *folder, long count)
{
    return read_files(folder, count, FILES);
}

static int new_files(const char *folder, long count)
{
    return read_files(folder, count, count);
}

static int stats(const char *folder, long count)
{
    static long next;
    struct stat status;
    char path[4096];

    for (long i = 0; i < count; i++) {
        snprintf(path, sizeof(path), "%s/%ld", folder, next++ % FILES);
        if (stat(path, &status))
            return -1;
    }
    return 0;
}

static int uring_reads(const char *path, long count)
{
    static struct io_uring ring;
    int fd = kept_open(path);

    if (!ring.ring_fd && io_uring_queue_init(DEPTH, &ring, 0))
        return -1;
    for (long i = 0; i < count; i += DEPTH) {
        for (int j = 0; j < DEPTH; j++)
            io_uring_prep_read(io_uring_get_sqe(&ring), fd, buffer, BLOCK,
                               (i + j) % BLOCKS * BLOCK);
        if (io_uring_submit_and_wait(&ring, DEPTH) != DEPTH)
            return -1;
        io_uring_cq_advance(&ring, DEPTH);
    }
    return 0;
}

static int aio_reads(const char *path, long count)
{
    struct iocb requests[DEPTH], *list[DEPTH];
    struct io_event events[DEPTH];
    static aio_context_t context;
    int fd = kept_open(path);

    if (!context && syscall(SYS_io_setup, DEPTH, &context))
        return -1;
    for (long i = 0; i < count; i += DEPTH) {
        for (int j = 0; j < DEPTH; j++) {
            requests[j] = (struct iocb){.aio_fildes = fd,
                                        .aio_buf = (__u64)buffer,
                                        .aio_nbytes = BLOCK,
                                        .aio_offset = (i + j) % BLOCKS * BLOCK};
            list[j] = &requests[j];
        }
        if (syscall(SYS_io_submit, context, DEPTH, list) != DEPTH ||
            syscall(SYS_io_getevents, context, DEPTH, DEPTH, events, NULL) != DEPTH)
            return -1;
    }
    return 0;
}

/* Writes to private pages, since a read would map its neighbours too. */
static int faults(const char *path, long count)
{
    static char *pages;

    if (!pages)
        pages = mmap(NULL, BLOCKS * BLOCK, PROT_WRITE, MAP_PRIVATE, kept_open(path), 0);
    for (long i = 0; pages != MAP_FAILED && i < count; i++) {
        if (i % BLOCKS == 0)
            madvise(pages, BLOCKS * BLOCK, MADV_DONTNEED);
        pages[i % BLOCKS * BLOCK] = 1;
    }
    return pages == MAP_FAILED ? -1 : 0;
}

static int getppids(const char *path, long count)
{
    (void)path;
    while (count--)
        syscall(SYS_getppid);
    return 0;
}

typedef int loop_function(const char *path, long count);

static void time_loop(loop_function *loop, const char *path, const char *number, clockid_t clock)
{
    long count = strtol(number, NULL, 10);
    double start = now_ns(clock);

    if (loop(path, count)) {
        perror(path);
        exit(1);
    }
    printf("%.1f\n", (now_ns(clock) - start) / count);
}

static void take_turns(loop_function *loop, const char *path)
{
    char line[32];

    setlinebuf(stdout);
    printf("%d\n", getpid());
    while (fgets(line, sizeof(line), stdin))
        time_loop(loop, path, line, CLOCK_PROCESS_CPUTIME_ID);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        loop_function *run;
    } loops[] = {{"pread", preads},  {"files", small_files}, {"once", new_files},
                 {"stats", stats},   {"uring", uring_reads}, {"aio", aio_reads},
                 {"faults", faults}, {"getppid", getppids}};

    for (size_t i = 0; argc == 4 && i < sizeof(loops) / sizeof(loops[0]); i++) {
        if (strcmp(argv[1], loops[i].name))
            continue;
        if (strcmp(argv[3], "-"))
            time_loop(loops[i].run, argv[2], argv[3], CLOCK_MONOTONIC);
        else
            take_turns(loops[i].run, argv[2]);
        return kept_fd >= 0 && close(kept_fd);
    }
    return 2;
}
