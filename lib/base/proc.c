#include "proc.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <mntent.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

int proc_open(pid_t pid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d", pid);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

static ssize_t terminated(char *text, ssize_t length)
{
    text[length < 0 ? 0 : length] = '\0';
    return length < 0 ? -errno : length;
}

ssize_t proc_read(int proc, const char *name, char *text, size_t capacity)
{
    AUTO_CLOSE int fd = openat(proc, name, O_RDONLY | O_CLOEXEC);

    return terminated(text, fd < 0 ? -1 : read(fd, text, capacity - 1));
}

ssize_t proc_read_link(int proc, const char *name, char *text, size_t capacity)
{
    return terminated(text, readlinkat(proc, name, text, capacity - 1));
}

FILE *proc_fopen(int proc, const char *name)
{
    int fd = openat(proc, name, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? NULL : must(fdopen(fd, "r"));
}

bool proc_read_path(int proc, const char *link, struct path *path)
{
    char text[PATH_MAX], root[PATH_MAX];

    if (proc_read_link(proc, link, text, sizeof(text)) <= 0 || text[0] != '/')
        return false;
    ssize_t length = proc_read_link(proc, "root", root, sizeof(root));

    path_set(path, length <= 1 || !path_is_within(text, root) ? text
                   : text[length]                             ? text + length
                                                              : "/");
    return true;
}

size_t proc_find_mount(int proc, const char *path, char *fstype, size_t capacity)
{
    AUTO_FCLOSE FILE *mounts = proc_fopen(proc, "mounts");
    char line[3 * PATH_MAX];
    struct mntent mount;
    size_t length = 0;

    /* Of two mounts on one folder, the later covers the earlier. */
    while (mounts && getmntent_r(mounts, &mount, line, sizeof(line))) {
        if (strlen(mount.mnt_dir) >= length && path_is_within(path, mount.mnt_dir)) {
            length = strlen(mount.mnt_dir);
            snprintf(fstype, capacity, "%.*s", (int)strcspn(mount.mnt_type, "."), mount.mnt_type);
        }
    }
    return length;
}

uint64_t proc_mount_id(int fd)
{
    char name[64], text[256];

    snprintf(name, sizeof(name), "/proc/self/fdinfo/%d", fd);
    proc_read(AT_FDCWD, name, text, sizeof(text));
    const char *line = strstr(text, "\nmnt_id:");

    return line ? strtoull(line + strlen("\nmnt_id:"), NULL, 10) : 0;
}

int proc_read_status(int proc, struct proc_status *status)
{
    AUTO_FCLOSE FILE *stream = proc_fopen(proc, "status");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    *status = (struct proc_status){.depth = -1, .umask = 077};
    while (stream && getline(&line, &capacity, stream) > 0) {
        char *value = strchrnul(line, '\t');

        if (starts_with(line, "Umask:"))
            status->umask = strtol(value, NULL, 8);
        else if (starts_with(line, "State:"))
            status->is_dead = starts_with(value, "\tZ");
        else if (starts_with(line, "Threads:"))
            status->is_dead &= strtol(value, NULL, 10) == 1;
        else if (starts_with(line, "Tgid:"))
            status->tgid = strtol(value, NULL, 10);
        else if (starts_with(line, "PPid:"))
            status->ppid = strtol(value, NULL, 10);
        else if (starts_with(line, "Uid:"))
            status->euid = strtoul(strchrnul(value + 1, '\t'), NULL, 10);
        else if (starts_with(line, "Seccomp:") || starts_with(line, "Seccomp_filters:"))
            status->seccomp_filters = strtoul(value, NULL, 10);
        else if (starts_with(line, "RssShmem:"))
            status->shared_memory = strtoull(value, NULL, 10) << 10;
        else if (starts_with(line, "CapEff:"))
            status->capabilities = strtoull(value, NULL, 16);
        else if (starts_with(line, "NSpid:"))
            while (*value == '\t' && status->depth + 1 < PID_LEVELS_MAX)
                status->ids[++status->depth] = strtol(value, &value, 10);
    }
    return status->depth < 0 ? -ESRCH : 0;
}

pid_t proc_next_id(DIR *folder)
{
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            return strtol(entry->d_name, NULL, 10);
    return 0;
}

ino_t proc_pid_namespace(int proc, int levels_up)
{
    AUTO_CLOSE int space = openat(proc, "ns/pid", O_RDONLY | O_CLOEXEC);
    struct stat status;

    for (; levels_up > 0 && space >= 0; levels_up--) {
        int parent = ioctl(space, NS_GET_PARENT);

        close(space);
        space = parent;
    }
    return space < 0 || fstat(space, &status) ? 0 : status.st_ino;
}

int proc_open_thread(int proc, pid_t tid)
{
    char name[32];

    snprintf(name, sizeof(name), "task/%d", tid);
    int task = openat(proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return task < 0 ? -errno : task;
}

void proc_each_thread(int proc, void (*visit)(int task, pid_t tid, void *), void *argument)
{
    int fd = openat(proc, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *tasks = fd < 0 ? NULL : fdopendir(fd);

    for (pid_t tid; (tid = proc_next_id(tasks));) {
        AUTO_CLOSE int task = proc_open_thread(proc, tid);

        if (task >= 0)
            visit(task, tid, argument);
    }
}

static int64_t monotonic_offset(int proc, const char *name)
{
    AUTO_FCLOSE FILE *offsets = proc_fopen(proc, name);
    long seconds, nanoseconds;

    return offsets && fscanf(offsets, "%*s %ld %ld", &seconds, &nanoseconds) == 2
               ? seconds * NS_PER_SECOND + nanoseconds
               : 0;
}

int64_t proc_clock_shift(int proc)
{
    return monotonic_offset(proc, "timens_offsets") -
           monotonic_offset(AT_FDCWD, "/proc/self/timens_offsets");
}

uint64_t proc_resident_bytes(int proc)
{
    char text[128];
    const char *second =
        proc_read(proc, "statm", text, sizeof(text)) > 0 ? strchr(text, ' ') : NULL;

    return second ? strtoull(second, NULL, 10) * getpagesize() : 0;
}
