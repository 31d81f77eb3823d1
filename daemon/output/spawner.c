#include "spawner.h"

#include "lib/base/basics.h"
#include "lib/protocol/agent_descriptors.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define PASSED 3
#define FIRST_KEPT (AGENT_SOCKET_FD + PASSED)

struct parcel {
    char byte;
    struct iovec part;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(PASSED * sizeof(int))];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int ends[2] = {-1, -1};

static void prepare(struct parcel *parcel)
{
    *parcel = (struct parcel){.part = {&parcel->byte, 1},
                              .message = {.msg_iov = &parcel->part,
                                          .msg_iovlen = 1,
                                          .msg_control = parcel->control,
                                          .msg_controllen = sizeof(parcel->control)}};
}

/* The descriptors arrive as the lowest free ones, which are where the agent wants them. */
static pid_t spawn_next(int channel)
{
    struct parcel parcel;
    pid_t pid;

    prepare(&parcel);
    if (syscall(SYS_recvmsg, channel, &parcel.message, 0) <= 0)
        return -errno;
    char *const arguments[] = {"dftracerd", parcel.byte == CHILD_AGENT ? "agent" : "unwinder",
                               NULL};
    int error = posix_spawn(&pid, "/proc/self/exe", NULL, NULL, arguments, environ);

    for (int fd = AGENT_SOCKET_FD; fd < FIRST_KEPT; fd++)
        syscall(SYS_close, fd);
    return error ? -error : pid;
}

/* Raw syscalls: sanitizers take a descriptor's number to mean the same in every thread. */
static void *run_spawner(void *unused)
{
    pid_t answer = unshare(CLONE_FILES) ? -errno : 0;
    int channel = ends[1];

    if (!answer) {
        syscall(SYS_dup3, channel, FIRST_KEPT, O_CLOEXEC);
        channel = FIRST_KEPT;
        close_from(FIRST_KEPT + 1);
        for (int fd = 0; fd < FIRST_KEPT; fd++)
            syscall(SYS_close, fd);
        /* Not our stderr: the user could name /proc/self/fd/2, and read the log. */
        for (int fd = 0; fd < AGENT_SOCKET_FD; fd++)
            syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
    }
    while (syscall(SYS_write, channel, &answer, sizeof(answer)) > 0)
        answer = spawn_next(channel);
    return unused;
}

static pid_t await_answer(void)
{
    pid_t answer = -EPIPE;

    return TEMP_FAILURE_RETRY(read(ends[0], &answer, sizeof(answer))) < 0 ? -errno : answer;
}

int spawner_start(void)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;
    int result = start_thread("dft-spawner", run_spawner, NULL) ?: await_answer();

    close(ends[1]);
    return result;
}

pid_t spawner_spawn(enum child_kind kind, const int descriptors[PASSED])
{
    struct parcel parcel;

    prepare(&parcel);
    parcel.byte = kind;
    struct cmsghdr *rights = (struct cmsghdr *)parcel.control;

    *rights = (struct cmsghdr){CMSG_LEN(PASSED * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), descriptors, PASSED * sizeof(int));
    LOCKED(&mutex);

    return sendmsg(ends[0], &parcel.message, MSG_NOSIGNAL) < 0 ? -errno : await_answer();
}
