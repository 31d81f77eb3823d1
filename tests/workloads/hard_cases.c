/* What Python cannot do, by name. Each case works in the folder `data`. */
#include "expect.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define THREADS 4
#define ROUNDS 3000

static char buffer[4096];
static char *self;

static int create(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT, 0644);

    CHECK(fd >= 0);
    return fd;
}

static void put(int fd, size_t size)
{
    CHECK(syscall(SYS_write, fd, buffer, size) == (long)size);
}

static void in_threads(void *(*function)(void *))
{
    pthread_t threads[THREADS];

    for (long i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, function, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* The threads take each other's descriptor numbers. File N gets N + 1 bytes a round. */
static void *churn(void *index)
{
    for (int i = 0; i < ROUNDS; i++) {
        int fd = create(ARGS("data/%ld", (long)index));

        put(fd, (long)index + 1);
        close(fd);
    }
    return NULL;
}

static void reuse_descriptors(void)
{
    in_threads(churn);
}

/* The file holds its own offsets, so each read says where it really was. */
static void *read_shared(void *unused)
{
    for (long offset; read(100, &offset, sizeof(offset)) > 0;)
        printf("%d %ld\n", gettid(), offset);
    return unused;
}

static void share_position(void)
{
    dup2(open("data/offsets", O_RDONLY), 100);
    in_threads(read_shared);
}

static void *map_touch_unmap(void *unused)
{
    int fd = open("data/f", O_RDONLY);

    for (int i = 0; i < 200; i++) {
        char *pages = mmap(NULL, 16 * 4096, PROT_WRITE, MAP_PRIVATE, fd, 0);

        for (int page = 0; page < 16; page++)
            pages[page * 4096] = 1;
        munmap(pages, 16 * 4096);
    }
    return unused;
}

static void fault_in_threads(void)
{
    in_threads(map_touch_unmap);
}

static void after_exec(void)
{
    put(100, 20);
    put(create("data/second"), 30);
}

static void *exec_self(void *unused)
{
    put(100, 10);
    execl(self, self, "after_exec", NULL);
    return unused;
}

static void exec_from_thread(void)
{
    pthread_t thread;

    dup2(create("data/first"), 100);
    CHECK(open("data/closed_on_exec", O_WRONLY | O_CREAT | O_CLOEXEC, 0644) >= 0);
    pthread_create(&thread, NULL, exec_self, NULL);
    pause();
}

static void vfork_and_exec(void)
{
    dup2(create("data/first"), 100);
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

    if (pid == 0) {
        syscall(SYS_write, 100, buffer, 5); /* NOLINT(clang-analyzer-unix.Vfork) */
        execle(self, self, "after_exec", NULL, (char *[]){NULL});
        _exit(1);
    }
    waitpid(pid, NULL, 0);
    put(100, 1);
}

static void *outlive(void *leader)
{
    pthread_join(*(pthread_t *)leader, NULL);
    usleep(100000);
    put(100, 42);
    return NULL;
}

static void leader_leaves_first(void)
{
    static pthread_t leader;
    pthread_t thread;

    leader = pthread_self();
    dup2(create("data/late"), 100);
    pthread_create(&thread, NULL, outlive, &leader);
    pthread_exit(NULL);
}

static void note_signal(int signal)
{
    (void)signal;
    put(101, 1);
    CHECK(write(STDOUT_FILENO, "handled\n", 8) == 8);
}

/* Waits for a lock that the test holds, while the test sends signals. */
static void wait_for_lock(int flags)
{
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = flags};

    dup2(create("data/handler"), 101);
    sigaction(SIGUSR1, &action, NULL);
    int fd = create("data/lock");

    printf("%d\n", getpid());
    fflush(stdout);
    printf("%d\n", flock(fd, LOCK_EX));
}

static void lock_restarting(void)
{
    wait_for_lock(SA_RESTART);
}

static void lock_interrupted(void)
{
    wait_for_lock(0);
}

static sigjmp_buf timed_out;

static void jump_out(int signal)
{
    siglongjmp(timed_out, signal); /* NOLINT(bugprone-signal-handler) */
}

/* Times out three times on a lock that it holds itself, the old way. */
static void lock_abandoned(void)
{
    static int attempts;
    int holder = create("data/lock"), waiter = create("data/lock");

    signal(SIGALRM, jump_out);
    flock(holder, LOCK_EX);
    sigsetjmp(timed_out, 1);
    if (attempts++ < 3) {
        ualarm(100000, 0);
        flock(waiter, LOCK_EX);
    }
    flock(holder, LOCK_UN);
}

/* Our hook on entry runs before the kernel has faulted the page in. */
static void path_in_untouched_page(void)
{
    char *path = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open("name", O_RDONLY), 0);

    CHECK(access(path, F_OK) == -1);
}

static void filter_call(int nr, unsigned verdict)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, nr, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
}

/* The hook on entry never sees a call that seccomp refuses. */
static void refused_by_seccomp(void)
{
    int fd = create("data/f");

    filter_call(SYS_fsync, SECCOMP_RET_ERRNO | EPERM);
    CHECK(fsync(fd) == -1);
    put(fd, 1);
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* A trapped call leaves its own number as its result. Each here would name an open descriptor. */
static void trapped_by_seccomp(void)
{
    int fd = create("data/link");

    CHECK(dup2(create("outside"), SYS_openat) == SYS_openat);
    CHECK(signal(SIGSYS, do_nothing) != SIG_ERR);
    filter_call(SYS_pwrite64, SECCOMP_RET_TRAP);
    filter_call(SYS_openat, SECCOMP_RET_TRAP);
    filter_call(SYS_close, SECCOMP_RET_TRAP);
    syscall(SYS_pwrite64, fd, buffer, 100, 0);
    syscall(SYS_openat, AT_FDCWD, "data/never", O_RDONLY);
    put(SYS_openat, 2);
    syscall(SYS_close, fd);
    CHECK(dup2(fd, fd + 4) >= 0); /* not in the thread's cache */
    put(fd + 4, 1);
}

/* A filter's error number may be 0. */
static void feigned_by_seccomp(void)
{
    CHECK(dup2(create("outside"), 0) == 0);
    filter_call(SYS_openat, SECCOMP_RET_ERRNO);
    CHECK(syscall(SYS_openat, AT_FDCWD, "data/never", O_RDONLY) == 0);
    put(0, 1);
}

static void open_in_root(void)
{
    const struct open_how how = {.resolve = RESOLVE_IN_ROOT};
    const char *const paths[] = {"/etc/passwd", "../../etc/passwd", "/missing"};
    int root = open("data", O_PATH);

    for (int i = 0; i < 3; i++)
        CHECK((syscall(SYS_openat2, root, paths[i], &how, sizeof(how)) < 0) == (i == 2));
    CHECK(chdir("data") == 0);
    CHECK(syscall(SYS_openat2, AT_FDCWD, paths[0], &how, sizeof(how)) >= 0);
}

static void *exec_again(void *unused)
{
    execl(self, self, "exec_for_ever", NULL);
    return unused;
}

static void exec_for_ever(void)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, exec_again, NULL) == 0);
    pause();
}

/* Parent and child take turns, at offsets that count up. */
static void read_in_turns(void)
{
    int fd = create("data/f");

    for (long offset = 0;; offset += 2) {
        CHECK(pread(fd, buffer, 1, offset) == 0);
        pid_t child = fork();

        if (!child)
            _exit(pread(fd, buffer, 1, offset + 1));
        CHECK(waitpid(child, NULL, 0) == child);
        usleep(1000);
    }
}

/* On i386, 4 is write; on x86-64 it is stat. */
static void call_32_bit(void)
{
    int fd = create("data/f");

#ifdef __x86_64__
    long ret;

    __asm__ volatile("int $0x80"
                     : "=a"(ret)
                     : "a"(4), "b"(fd), "c"(buffer), "d"(7), "D"("data/misread")
                     : "memory");
    CHECK(ret == 7);
#endif
    put(fd, 1);
}

/* Reads `data/f` as many times as each line of stdin says, and then answers. */
static void read_on_demand(void)
{
    int fd = open("data/f", O_RDONLY);
    char line[32];

    do {
        printf("%d\n", getpid());
        fflush(stdout);
        if (!fgets(line, sizeof(line), stdin))
            return;
        for (long count = strtol(line, NULL, 10); count--;)
            CHECK(pread(fd, buffer, 1, 0) == 1);
    } while (1);
}

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        CASE(reuse_descriptors),  CASE(share_position),         CASE(after_exec),
        CASE(exec_from_thread),   CASE(vfork_and_exec),         CASE(leader_leaves_first),
        CASE(lock_restarting),    CASE(lock_interrupted),       CASE(lock_abandoned),
        CASE(fault_in_threads),   CASE(path_in_untouched_page), CASE(refused_by_seccomp),
        CASE(call_32_bit),        CASE(read_on_demand),         CASE(trapped_by_seccomp),
        CASE(feigned_by_seccomp), CASE(open_in_root),           CASE(exec_for_ever),
        CASE(read_in_turns),
    };

    self = argv[0];
    for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(cases[0]); i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            return cases[i].run(), 0;
    return 2;
}
