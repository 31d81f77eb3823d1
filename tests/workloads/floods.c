/* floods NAME: prints an empty line, waits for one, does much, and prints how many requests it
 * made. */
#include "expect.h"

#include <liburing.h>
#include <linux/aio_abi.h>
#include <string.h>

#define PROCESSES 4
#define REQUESTS 80000 /* to a process */
#define BATCH 32000
#define BATCHES 3
#define SLOTS 1000

/* The head of an AIO context, which is a ring in the program's memory. */
struct completions {
    unsigned id, size, head, tail;
};

static void submit_and_reap(int fd)
{
    aio_context_t context = 0;
    char byte;

    CHECK(syscall(SYS_io_setup, 8, &context) == 0);
    struct completions *ring = (struct completions *)context;

    for (int i = 0; i < REQUESTS; i++) {
        struct iocb request = {.aio_data = i, .aio_fildes = fd, .aio_buf = (__u64)&byte};

        CHECK(syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}) == 1);
        __atomic_store_n(&ring->head, ring->tail, __ATOMIC_RELEASE);
        if (i % 1000 == 0)
            usleep(2000);
    }
}

/* They all stay until standard input ends. */
static long aio_reaped_in_user_space(int fd)
{
    int done[2];
    char byte;

    CHECK(pipe(done) == 0);
    for (int i = 1; i < PROCESSES; i++) {
        if (fork() == 0) {
            submit_and_reap(fd);
            CHECK(write(done[1], "", 1) == 1);
            _exit(getchar() == EOF);
        }
        CHECK(read(done[0], &byte, 1) == 1);
    }
    submit_and_reap(fd);
    return (long)PROCESSES * REQUESTS;
}

static long uring_open_batches(void)
{
    struct io_uring ring;

    CHECK(io_uring_queue_init(32768, &ring, 0) == 0);
    CHECK(io_uring_register_files_sparse(&ring, SLOTS) == 0);
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < BATCH; i++)
            io_uring_prep_openat_direct(io_uring_get_sqe(&ring), AT_FDCWD, "data/f", 0, 0,
                                        i % SLOTS);
        CHECK(io_uring_submit_and_wait(&ring, BATCH) == BATCH);
        io_uring_cq_advance(&ring, BATCH);
    }
    return (long)BATCH * BATCHES;
}

int main(int argc, char **argv)
{
    bool is_aio = argc == 2 && strcmp(argv[1], "aio_reaped_in_user_space") == 0;
    int fd = is_aio ? open("data/f", O_RDONLY | O_CREAT, 0644) : -1;

    CHECK(is_aio || (argc == 2 && strcmp(argv[1], "uring_open_batches") == 0));
    dprintf(STDOUT_FILENO, "\n");
    CHECK(getchar() == '\n');
    dprintf(STDOUT_FILENO, "%ld\n", is_aio ? aio_reaped_in_user_space(fd) : uring_open_batches());
    return getchar() != EOF;
}
