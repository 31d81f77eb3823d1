#include "caller.h"

#include "lib/base/values.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

/* While a thread execs and takes over the leader's id, /proc briefly denies or lacks either. */
#define LOOKS_MAX 16
#define OPENINGS_MAX 5

static ino_t namespace_at(int folder, const char *name)
{
    struct stat status;

    return fstatat(folder, name, &status, AT_EMPTY_PATH) ? 0 : status.st_ino;
}

static int read_groups(int socket, struct credentials *user)
{
    socklen_t size = 0;

    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    user->groups = must(calloc(1, size + sizeof(gid_t)));
    user->group_count = size / sizeof(gid_t);
    return getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, user->groups, &size) ? -errno : 0;
}

/* If so, its pid may be another's by now. Older kernels cannot say, and leave it to the uid. */
static bool peer_has_exited(int socket)
{
    AUTO_CLOSE int pidfd = -1;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){sizeof(pidfd)}))
        return errno != ENOPROTOOPT;
    return poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) != 0;
}

int caller_identify(struct caller *caller, int socket, struct failure *failure)
{
    struct ucred peer;

    *caller = (struct caller){.proc = -1};
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) ||
        read_groups(socket, &caller->user))
        return fail(failure, EPERM, "cannot tell who is calling: %m");
    caller->user.uid = peer.uid;
    caller->user.gid = peer.gid;
    caller->proc = proc_open(peer.pid);
    if (caller->proc < 0 || proc_read_status(caller->proc, &caller->status) ||
        caller->status.euid != peer.uid || peer_has_exited(socket))
        return fail(failure, EPERM,
                    "the process that connected is gone, has changed user, or is "
                    "outside the daemon's pid namespace; connect from the one that asks");
    caller->user.privileged =
        peer.uid == 0 && (caller->status.capabilities & (1ull << CAP_SYS_PTRACE)) &&
        namespace_at(caller->proc, "ns/user") == namespace_at(AT_FDCWD, "/proc/self/ns/user");
    return 0;
}

void caller_destroy(struct caller *caller)
{
    close_fd(&caller->proc);
    free(caller->user.groups);
}

/* Reading a namespace link takes ptrace's permission, and touches no file system. */
static int check_every_thread(void *argument)
{
    int fd = openat(*(int *)argument, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC), result = -ESRCH;
    AUTO_CLOSEDIR DIR *tasks = fd < 0 ? NULL : fdopendir(fd);
    char name[32], link[64];

    for (pid_t tid; (tid = proc_next_id(tasks));) {
        snprintf(name, sizeof(name), "%d/ns/mnt", tid);
        ssize_t length = proc_read_link(fd, name, link, sizeof(link));

        if (length > 0)
            result = 0;
        else if (length != -ENOENT && faccessat(fd, strsep(&(char *){name}, "/"), F_OK, 0) == 0)
            return -EPERM; /* unless the thread has simply ended */
    }
    return result;
}

static int check_steadily(void *argument)
{
    int result = -ESRCH;

    for (int look = 0; look < LOOKS_MAX && result; look++)
        result = check_every_thread(argument);
    return result;
}

bool caller_may_trace(const struct caller *caller, int proc)
{
    return caller->user.privileged || act_as(&caller->user, check_steadily, &proc) == 0;
}

bool caller_may_see(const struct caller *caller, uid_t owner, bool owner_is_privileged)
{
    return caller->user.privileged || (owner == caller->user.uid && !owner_is_privileged);
}

static bool is_in_callers_namespace(const struct caller *caller, int proc, int depth)
{
    ino_t space = proc_pid_namespace(proc, depth - caller->status.depth);

    return space && space == proc_pid_namespace(caller->proc, 0);
}

static int open_by_inner_pid(const struct caller *caller, pid_t inner)
{
    AUTO_CLOSEDIR DIR *all = opendir("/proc");
    int depth = caller->status.depth;
    struct proc_status status;

    for (pid_t pid; (pid = proc_next_id(all));) {
        AUTO_CLOSE int proc = proc_open(pid);

        if (proc_read_status(proc, &status) == 0 && status.depth >= depth &&
            status.ids[depth] == inner && is_in_callers_namespace(caller, proc, status.depth))
            return take_fd(&proc);
    }
    return -ESRCH;
}

static int open_process(const struct caller *caller, uint64_t number, struct failure *failure)
{
    AUTO_CLOSE int proc =
        caller->status.depth ? open_by_inner_pid(caller, number) : proc_open(number);
    struct proc_status status;

    if (proc_read_status(proc, &status))
        return fail(failure, ESRCH, "no such process: %lu; check the pid with ps", number);
    if (status.tgid != status.ids[0])
        return fail(failure, ESRCH, "%lu is a thread; give its process, %d", number, status.tgid);
    if (!caller_may_trace(caller, proc))
        return fail(failure, EPERM,
                    "permission denied: process %lu is not yours, or has more "
                    "privilege than you; ask its owner or root to trace it",
                    number);
    return take_fd(&proc);
}

int caller_open_process(const struct caller *caller, const char *pid, struct failure *failure)
{
    uint64_t number;
    int proc = -ESRCH;

    if (parse_count(pid, &number) || !number || number > INT_MAX)
        return fail(failure, EINVAL, "\"%.40s\" is not a process id; give a number, as ps shows it",
                    pid);
    for (int look = 0; look < OPENINGS_MAX && proc < 0; look++)
        proc = open_process(caller, number, failure);
    return proc;
}
