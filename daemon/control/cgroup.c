#include "cgroup.h"

#include "cgroup_walk.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define ROOT_INODE 1

struct lookup {
    int root;
    const char *path;
};

static int open_in_root(void *argument)
{
    const struct lookup *lookup = argument;
    struct open_how how = {.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    AUTO_CLOSE int fd = syscall(__NR_openat2, lookup->root, lookup->path, &how, sizeof(how));
    struct statfs system;

    if (fd < 0 || fstatfs(fd, &system))
        return -errno;
    return system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC
               ? take_fd(&fd)
               : -ENOENT;
}

static int open_any_spelling(const struct caller *caller, const char *path)
{
    static const char *const mounts[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"};
    AUTO_CLOSE int root = openat(caller->proc, "root", O_PATH | O_CLOEXEC);
    int fd = -ENOENT;

    for (size_t i = 0; i < ARRAY_SIZE(mounts) && fd == -ENOENT; i++) {
        AUTO_FREE char *full = format_string("%s%s", mounts[i], path);

        fd = act_as(&caller->user, open_in_root, &(struct lookup){root, full});
    }
    return fd;
}

struct occupancy {
    uid_t uid;
    bool has_own;
};

/* Returns 1 at a process of another user. Root's, such as a job's launcher, do not count. */
static int note_occupant(int proc, void *argument)
{
    struct occupancy *occupancy = argument;
    struct proc_status status;

    if (proc_read_status(proc, &status))
        return 0;
    occupancy->has_own |= status.euid == occupancy->uid;
    return status.euid != occupancy->uid && status.euid != 0;
}

/* Batch systems leave a job's cgroup owned by root, so there its processes decide. */
static bool is_callers(const struct caller *caller, int cgroup, uid_t owner)
{
    struct occupancy occupancy = {.uid = caller->user.uid};

    return caller->user.privileged || owner == caller->user.uid ||
           (owner == 0 && !cgroup_each_process(cgroup, note_occupant, &occupancy) &&
            occupancy.has_own);
}

static int find_user(int proc, void *uid)
{
    struct proc_status status;

    return !proc_read_status(proc, &status) && (*(uid_t *)uid = status.euid);
}

uint64_t cgroup_tenant(int cgroup)
{
    struct stat status = {};

    fstat(cgroup, &status);
    if (!status.st_uid)
        cgroup_each_process(cgroup, find_user, &status.st_uid);
    return status.st_uid ?: (uint64_t)status.st_dev << 32 | (uint32_t)status.st_ino;
}

int cgroup_open(const struct caller *caller, const char *path, struct failure *failure)
{
    AUTO_CLOSE int cgroup = open_any_spelling(caller, path);
    struct stat status;

    if (cgroup < 0 || fstat(cgroup, &status))
        return fail(failure, cgroup == -EACCES ? EACCES : ENOENT,
                    "cannot open the cgroup %s: %s; give a "
                    "folder under /sys/fs/cgroup",
                    path, strerror(cgroup < 0 ? -cgroup : errno));
    if ((uint32_t)status.st_ino == ROOT_INODE)
        return fail(failure, EPERM,
                    "%s is a root cgroup, and there is no trace-everything mode; "
                    "name a job's or a service's cgroup",
                    path);
    if (!is_callers(caller, cgroup, status.st_uid))
        return fail(
            failure, EPERM,
            "permission denied: the cgroup %s is not yours; ask its owner or root to trace it",
            path);
    return take_fd(&cgroup);
}
