/* Makes every recorded io_uring operation, and prints what the trace must say. */
#include "expect.h"

#include <liburing.h>
#include <string.h>
#include <sys/socket.h>

/* Newer than some headers. */
enum { OP_FTRUNCATE = 55, OP_BIND, OP_READV_FIXED = 60, OP_WRITEV_FIXED };

static struct io_uring ring;
static char *buffer; /* on the heap: Linux 6.1 registers no memory that a file backs */
static struct iovec two[2];
static int folder, fd;

static struct io_uring_sqe *next(void)
{
    static __u64 serial;
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);

    memset(sqe, 0, sizeof(*sqe));
    sqe->user_data = ++serial;
    return sqe;
}

static int reap(void)
{
    struct io_uring_cqe *cqe;

    CHECK(io_uring_submit(&ring) >= 0 && io_uring_wait_cqe(&ring, &cqe) == 0);
    int result = cqe->res;

    io_uring_cqe_seen(&ring, cqe);
    errno = -result;
    return result < 0 ? -1 : result;
}

static int done(const char *op, const char *name, const char *path, const char *args)
{
    int result = reap();

    return expect(op, name, path, ARGS("via=io_uring op=%s %s", op, args), result);
}

/* Prepares the operation with liburing's function of that name, and waits for it. */
#define RUN(op, name, path, args, ...) \
    (io_uring_prep_##op(next(), __VA_ARGS__), done(#op, name, path, args))
#define ON_FD(format, ...) ARGS("fd=%d " format, fd, ##__VA_ARGS__)

static bool kernel_has(int opcode)
{
    struct io_uring_probe *probe = io_uring_get_probe_ring(&ring);
    bool has = io_uring_opcode_supported(probe, opcode);

    io_uring_free_probe(probe);
    return has;
}

static void transfers(void)
{
    CHECK(RUN(write, "pwrite", "data/f", ON_FD("count=5000 offset=0"), fd, buffer, 5000, 0) ==
          5000);
    RUN(writev, "pwrite", "data/f", ON_FD("iovcnt=2 flags=0 count=30 offset=7000"), fd, two, 2,
        7000);
    RUN(write_fixed, "pwrite", "data/f", ON_FD("count=9 offset=1"), fd, buffer, 9, 1, 0);
    CHECK(RUN(read, "pread", "data/f", ON_FD("count=8192 offset=30"), fd, buffer, 8192, 30) ==
          7000);
    RUN(read, "pread", "data/f", ON_FD("count=11 offset=0 offset_uncertain=1"), fd, buffer, 11, -1);
    RUN(readv, "pread", "data/f", ON_FD("iovcnt=2 flags=0 count=30 offset=11 offset_uncertain=1"),
        fd, two, 2, -1);
    RUN(read_fixed, "pread", "data/f", ON_FD("count=12 offset=3"), fd, buffer, 12, 3, 0);
    CHECK(RUN(read, "pread", "data", ARGS("fd=%d count=1 offset=0", folder), folder, buffer, 1,
              0) == -1);
    if (kernel_has(OP_READV_FIXED)) {
        io_uring_prep_rw(OP_READV_FIXED, next(), fd, two, 2, 4);
        done("readv_fixed", "pread", "data/f", ON_FD("iovcnt=2 flags=0 count=30 offset=4"));
        io_uring_prep_rw(OP_WRITEV_FIXED, next(), fd, two, 1, 5);
        done("writev_fixed", "pwrite", "data/f", ON_FD("iovcnt=1 flags=0 count=10 offset=5"));
    }
    struct io_uring_sqe *append = next();
    int ends[2];

    io_uring_prep_write(append, fd, buffer, 6, 0);
    append->rw_flags = RWF_APPEND;
    done("write", "pwrite", "data/f", ON_FD("count=6 offset=7030 offset_uncertain=1"));
    CHECK(pipe(ends) == 0);
    RUN(splice, "read", "data/f", ON_FD("count=24 offset=100"), fd, 100, ends[1], -1, 24, 0);
    RUN(splice, "write", "data/f", ON_FD("count=20 offset=200"), ends[0], -1, fd, 200, 20, 0);
    /* No events: a pipe, a file that is no data, and no file. */
    io_uring_prep_read(next(), ends[0], buffer, 4, 0);
    CHECK(reap() == 4);
    io_uring_prep_write(next(), open("outside", O_WRONLY | O_CREAT, 0600), buffer, 4, 0);
    CHECK(reap() == 4);
    io_uring_prep_nop(next());
    CHECK(reap() == 0);
}

static void controls(void)
{
    RUN(fsync, "fsync", "data/f", ON_FD(""), fd, 0);
    RUN(fsync, "fdatasync", "data/f", ON_FD(""), fd, IORING_FSYNC_DATASYNC);
    RUN(sync_file_range, "fdatasync", "data/f", ON_FD("offset=1 length=2 flags=2"), fd, 2, 1, 2);
    RUN(fallocate, "fallocate", "data/f", ON_FD("mode=0 offset=3 length=9000"), fd, 0, 3, 9000);
    RUN(fadvise, "posix_fadvise", "data/f", ON_FD("offset=4 length=5 advice=1"), fd, 4, 5, 1);
    if (kernel_has(OP_BIND)) { /* from then on, the length may have 64 bits */
        struct io_uring_sqe *sqe = next();

        io_uring_prep_rw(IORING_OP_FADVISE, sqe, fd, (void *)(1L << 33), 0, 4);
        done("fadvise", "posix_fadvise", "data/f", ON_FD("offset=4 length=%ld advice=0", 1L << 33));
    }
    if (kernel_has(OP_FTRUNCATE)) {
        io_uring_prep_rw(OP_FTRUNCATE, next(), fd, NULL, 0, 6000);
        done("ftruncate", "ftruncate", "data/f", ON_FD("length=6000"));
    }
    RUN(fsetxattr, "fsetxattr", "data/f", ON_FD("xattr=user.a length=2"), fd, "user.a", "12", 0, 2);
    RUN(setxattr, "setxattr", "data/f", "xattr=user.b length=1", "user.b", "1", "data/f", 0, 1);
    RUN(fgetxattr, "fgetxattr", "data/f", ON_FD("xattr=user.b"), fd, "user.b", buffer, 9);
    RUN(getxattr, "getxattr", "data/f", "xattr=user.a", "user.a", buffer, "data/f", 9);
}

static void names(void)
{
    struct open_how how = {.flags = O_WRONLY | O_CREAT, .mode = 0640};

    RUN(statx, "stat", "data/f", "flags=0", folder, "f", 0, STATX_SIZE, (void *)buffer);
    RUN(openat, "open", "data/none", "flags=0", AT_FDCWD, "data/none", 0, 0);
    RUN(mkdirat, "mkdir", "data/d", ARGS("mode=%d", 0700), folder, "d", 0700);
    RUN(symlinkat, "symlink", "data/s", "target=../store", "../store", folder, "s");
    RUN(linkat, "link", "data/f", "flags=0 newpath=data/d/g", folder, "f", AT_FDCWD, "data/d/g", 0);
    RUN(renameat, "rename", "data/d/g", "flags=0 newpath=data/g", AT_FDCWD, "data/d/g", folder, "g",
        0);
    RUN(unlinkat, "rmdir", "data/d", ARGS("flags=%d", AT_REMOVEDIR), folder, "d", AT_REMOVEDIR);
    /* The name as opened holds for plain syscalls too. */
    int linked = RUN(openat2, "open", "data/s", ARGS("flags=%d mode=%d", O_WRONLY | O_CREAT, 0640),
                     folder, "s", &how);

    CALL(write, "write", "data/s", ARGS("fd=%d count=3 offset=0", linked), linked, buffer, 3);
    CHECK(RUN(close, "close", "data/s", ARGS("fd=%d", linked), linked) == 0);
}

/* One submission opens into a slot, reads from it and closes it. */
static void chain(const char *path)
{
    struct io_uring_sqe *sqe;

    io_uring_prep_openat_direct(sqe = next(), AT_FDCWD, path, O_RDONLY, 0, 2);
    sqe->flags |= IOSQE_IO_LINK;
    io_uring_prep_read(sqe = next(), 2, buffer, 2, 1);
    sqe->flags |= IOSQE_FIXED_FILE | IOSQE_IO_LINK;
    io_uring_prep_close_direct(next(), 2);
    CHECK(done("openat", "open", path, "flags=0") == 0);
    CHECK(done("read", "pread", path, "fd=2 count=2 offset=1") == 2);
    CHECK(done("close", "close", path, "fd=2") == 0);
}

static void chain_that_fails(void)
{
    struct io_uring_sqe *sqe;

    io_uring_prep_openat_direct(sqe = next(), AT_FDCWD, "data/none", O_RDONLY, 0, 2);
    sqe->flags |= IOSQE_IO_LINK;
    io_uring_prep_read(sqe = next(), 2, buffer, 2, 1);
    sqe->flags |= IOSQE_FIXED_FILE;
    CHECK(done("openat", "open", "data/none", "flags=0") == -1);
    CHECK(done("read", "pread", "data/none", "fd=2 count=2 offset=1") == -1 && errno == ECANCELED);
}

/* The slot holds another file when the read is submitted. */
static void drained_behind_an_open(void)
{
    struct io_uring_sqe *sqe;

    io_uring_prep_openat_direct(next(), AT_FDCWD, "data/g", O_RDONLY, 0, 0);
    CHECK(done("openat", "open", "data/g", "flags=0") == 0);
    io_uring_prep_openat_direct(sqe = next(), AT_FDCWD, "data/s", O_RDONLY, 0, 0);
    sqe->flags |= IOSQE_ASYNC;
    io_uring_prep_read(sqe = next(), 0, buffer, 9, 0);
    sqe->flags |= IOSQE_FIXED_FILE | IOSQE_IO_DRAIN;
    CHECK(done("openat", "open", "data/s", "flags=0") == 0);
    CHECK(done("read", "pread", "data/s", "fd=0 count=9 offset=0") == 3);
}

static void registered_files(void)
{
    struct io_uring_sqe *sqe;

    CHECK(io_uring_register_files(&ring, (int[]){-1, fd, -1}, 3) == 0);
    CHECK(RUN(close, "close", "data/f", ON_FD(""), fd) == 0);
    io_uring_prep_read(sqe = next(), 1, buffer, 7, 8);
    sqe->flags |= IOSQE_FIXED_FILE;
    CHECK(done("read", "pread", "data/f", "fd=1 count=7 offset=8") == 7);
    chain("data/g");
    chain("data/s");
    chain_that_fails();
    drained_behind_an_open();
    /* Its success is never posted. */
    io_uring_prep_write(sqe = next(), 1, buffer, 6, 0);
    sqe->flags |= IOSQE_FIXED_FILE | IOSQE_CQE_SKIP_SUCCESS;
    CHECK(io_uring_submit(&ring) >= 0);
    usleep(100000);
    printf("write pwrite data/f ret=-1 unfinished=1 via=io_uring op=write fd=1 count=6 offset=0\n");
}

int main(int argc, char **argv)
{
    buffer = calloc(1, 8192);
    two[0] = (struct iovec){buffer, 10};
    two[1] = (struct iovec){buffer + 10, 20};
    CHECK(argc == 2 && io_uring_queue_init(8, &ring, strtol(argv[1], NULL, 10)) == 0);
    CHECK(io_uring_register_buffers(&ring, &(struct iovec){buffer, 8192}, 1) == 0);
    folder = CALL(openat, "open", "data", "flags=0", AT_FDCWD, "data", 0);
    fd = RUN(openat, "open", "data/f", ARGS("flags=%d mode=%d", O_RDWR | O_CREAT, 0644), folder,
             "f", O_RDWR | O_CREAT, 0644);
    transfers();
    controls();
    names();
    registered_files();
    return 0;
}
