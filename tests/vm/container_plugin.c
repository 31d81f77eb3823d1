/*
 * A Slurm plugin that stands in for pyxis. Just before a task's exec, it makes the user root in a
 * container that has the node's programs and home folders, but no dftracer-ctl.
 */
#include <sched.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

SPANK_PLUGIN(container, 1)

static const char furnish[] =
    "set -e; export PATH=/usr/bin; mount -t tmpfs none /mnt; cd /mnt; cp -P /bin /lib /lib64 .;"
    "for name in usr home proc dev; do mkdir $name; mount --rbind /$name $name; done;"
    "mount --bind /dev/null usr/bin/dftracer-ctl";

static int write_line(const char *path, const char *format, unsigned id)
{
    FILE *file = fopen(path, "we");

    if (!file)
        return -1;
    fprintf(file, format, id);
    return fclose(file);
}

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    unsigned uid = getuid(), gid = getgid();
    char folder[4096];

    (void)spank, (void)count, (void)arguments;
    return -(!getcwd(folder, sizeof(folder)) || prctl(PR_SET_DUMPABLE, 1) ||
             unshare(CLONE_NEWUSER | CLONE_NEWCGROUP | CLONE_NEWNS) ||
             write_line("/proc/self/setgroups", "deny", 0) ||
             write_line("/proc/self/uid_map", "0 %u 1", uid) ||
             write_line("/proc/self/gid_map", "0 %u 1", gid) || system(furnish) || chroot("/mnt") ||
             chdir(folder));
}
