#include "spawn.h"

#include "client.h"
#include "find_program.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef CAP_BPF
#define CAP_BPF 39
#endif

#define LAUNCH_STACK_SIZE (64 << 10)
#define BIND_ATTEMPTS 100
#define ASK_ATTEMPTS 8
#define RETRY_PAUSE_MS 10

/* Only ambient capabilities outlive an ordinary user's exec. */
static bool may_load_programs(void)
{
    return geteuid() == 0 || prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_BPF, 0, 0) > 0 ||
           prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_SYS_ADMIN, 0, 0) > 0;
}

static const char *const daemon_variables[] = {
    "DFTRACER_SOCKET", "DFTRACER_BPF_VARIANT", "DFTRACER_RING_SIZE", "TZ",
    "ASAN_OPTIONS",    "LSAN_OPTIONS",         "TSAN_OPTIONS",       "UBSAN_OPTIONS",
};
#define DAEMON_VARIABLE_COUNT (sizeof(daemon_variables) / sizeof(*daemon_variables))

struct launch {
    _Alignas(16) char stacks[2][LAUNCH_STACK_SIZE];
    char path[PATH_MAX];
    char scratch[PATH_MAX];
    char *environment[DAEMON_VARIABLE_COUNT + 1];
    int listener;
    int error;
};

/*
 * Until exec, the next three functions share the caller's memory. They make raw syscalls only,
 * which neither sanitizers nor preloaded libraries intercept; __clone is used for the same reason.
 */
#define BETWEEN_CLONE_AND_EXEC __attribute__((no_sanitize("address", "thread", "undefined")))
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

BETWEEN_CLONE_AND_EXEC static int close_inherited_descriptors(void)
{
    _Alignas(struct dirent64) char entries[4096];
    long folder = syscall(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_CLOEXEC);
    long size;

    while ((size = syscall(SYS_getdents64, folder, entries, sizeof(entries))) > 0) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            long fd = 0;

            for (const char *digit = entry->d_name; *digit >= '0'; digit++)
                fd = fd * 10 + *digit - '0';
            if (fd > DFT_PRIVATE_LISTEN_FD && fd != folder)
                syscall(SYS_close, fd);
            at += entry->d_reclen;
        }
    }
    return size;
}

BETWEEN_CLONE_AND_EXEC static int become_daemon(void *argument)
{
    static const uint64_t zeroes[8]; /* both SIG_DFL and the empty signal set */
    struct launch *launch = argument;
    const char *arguments[] = {launch->path, "private", NULL};

    syscall(SYS_setsid);
    syscall(SYS_chdir, "/");
    syscall(SYS_dup3, launch->listener, DFT_PRIVATE_LISTEN_FD, 0);
    syscall(SYS_fcntl, DFT_PRIVATE_LISTEN_FD, F_SETFD, 0);
    /* Listening again makes this process the one that clients see as their peer. */
    syscall(SYS_listen, DFT_PRIVATE_LISTEN_FD, INT_MAX);

    bool ready = true;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        syscall(SYS_close, fd);
        ready = ready && syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR) == fd;
    }
    if (ready && close_inherited_descriptors() == 0) {
        for (int number = 1; number < NSIG; number++)
            syscall(SYS_rt_sigaction, number, zeroes, NULL, sizeof(*zeroes));
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeroes, NULL, sizeof(*zeroes));
        syscall(SYS_execve, launch->path, arguments, launch->environment);
    }
    launch->error = -errno;
    return 1;
}

/* The go-between exits at once, which orphans the daemon. */
BETWEEN_CLONE_AND_EXEC static int go_between(void *argument)
{
    struct launch *launch = argument;

    if (__clone(become_daemon, launch->stacks[1] + LAUNCH_STACK_SIZE,
                CLONE_VM | CLONE_VFORK | SIGCHLD, launch) < 0)
        launch->error = -errno;
    return 0;
}

/* A child with no exit signal raises no SIGCHLD, and the program's wait() does not see it. */
static int launch_daemon(struct launch *launch)
{
    uint64_t every_signal = UINT64_MAX, mask;

    for (size_t i = 0, count = 0; i < DAEMON_VARIABLE_COUNT; i++) {
        char *value = secure_getenv(daemon_variables[i]);

        if (value)
            launch->environment[count++] = value - strlen(daemon_variables[i]) - 1;
    }
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &every_signal, &mask, sizeof(mask));
    pid_t child =
        __clone(go_between, launch->stacks[0] + LAUNCH_STACK_SIZE, CLONE_VM | CLONE_VFORK, launch);
    if (child < 0)
        launch->error = -errno;
    else
        waitpid(child, NULL, __WCLONE);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
    return launch->error;
}

/* Connects first, so that the daemon has a client when it wakes. -EADDRINUSE: another was first. */
static int start_at(struct dft_address address, struct launch *launch)
{
    struct sockaddr *name = (struct sockaddr *)&address.name;
    socklen_t length = address.length;
    int fd;

    launch->listener = dft_open_socket();
    if (launch->listener < 0)
        return launch->listener;

    address.length = sizeof(address.name);
    if (bind(launch->listener, name, length) != 0 || listen(launch->listener, INT_MAX) != 0 ||
        getsockname(launch->listener, name, &address.length) != 0)
        fd = -errno;
    else
        fd = dft_connect_to(&address);
    if (fd >= 0 && launch_daemon(launch) != 0) {
        close(fd);
        fd = launch->error;
    }
    close(launch->listener);
    return fd;
}

static int start_or_join(const struct dft_address *address, struct launch *launch)
{
    for (int attempt = 0; attempt < BIND_ATTEMPTS; attempt++) {
        int fd = start_at(*address, launch);

        if (fd != -EADDRINUSE)
            return fd;
        fd = dft_connect_to_trusted(address);
        if (fd >= 0)
            return fd;
        if (fd == -EPERM)
            break;
        poll(NULL, 0, RETRY_PAUSE_MS);
    }
    /* A stranger holds the name. The kernel picks another, for a daemon that is not shared. */
    return start_at((struct dft_address){.name.sun_family = AF_UNIX, .length = sizeof(sa_family_t)},
                    launch);
}

static int connect_or_start_private(enum dft_need need)
{
    struct dft_address address = dft_private_address();
    int fd = dft_connect_to_trusted(&address);

    if (fd >= 0)
        return fd;
    if (need == DFT_NEEDS_KERNEL && !may_load_programs())
        return -EPERM;

    struct launch *launch =
        mmap(NULL, sizeof(*launch), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (launch == MAP_FAILED)
        return -errno;
    fd = dft_find_daemon(launch->path, launch->scratch) ? start_or_join(&address, launch) : -ENOENT;
    munmap(launch, sizeof(*launch));
    return fd;
}

struct dft_attempt dft_ask_any_daemon(int (*ask)(int fd, bool is_private, void *context),
                                      void *context, enum dft_need need)
{
    for (int count = 1;; count++) {
        struct dft_attempt attempt = {.fd = dft_connect_service()};

        attempt.is_private = dft_means_no_service(attempt.fd);
        if (attempt.is_private)
            attempt.fd = connect_or_start_private(need);
        if (attempt.fd >= 0)
            attempt.error = ask(attempt.fd, attempt.is_private, context);
        if (!attempt.is_private || attempt.error != -ECONNRESET || count == ASK_ATTEMPTS)
            return attempt;
        dft_disconnect(attempt.fd);
        poll(NULL, 0, RETRY_PAUSE_MS);
    }
}
