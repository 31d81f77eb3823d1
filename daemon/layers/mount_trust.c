#include "mount_trust.h"

#include "lib/base/proc.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

/* Only root can mount there. */
static bool has_mounts_made_by_root(int proc)
{
    AUTO_CLOSE int mounts = openat(proc, "ns/mnt", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int owner = ioctl(mounts, NS_GET_USERNS);
    struct stat theirs, ours;

    return !fstat(owner, &theirs) && !stat("/proc/self/ns/user", &ours) &&
           theirs.st_ino == ours.st_ino;
}

/* A descriptor may have been passed in from another namespace. */
static bool is_among_mounts(int file, int proc)
{
    AUTO_FCLOSE FILE *mounts = proc_fopen(proc, "mountinfo");
    AUTO_FREE char *line = NULL;
    uint64_t id = proc_mount_id(file);
    size_t capacity = 0;

    while (id && mounts && getline(&line, &capacity, mounts) > 0)
        if (strtoull(line, NULL, 10) == id)
            return true;
    return false;
}

bool user_may_stall(int file, int proc)
{
    struct statfs system;

    if (fstatfs(file, &system) || system.f_type == FUSE_SUPER_MAGIC)
        return true;
    /* In this order: a process can leave root's namespace, but cannot come back. */
    return system.f_type == OVERLAYFS_SUPER_MAGIC &&
           !(is_among_mounts(file, proc) && has_mounts_made_by_root(proc));
}
