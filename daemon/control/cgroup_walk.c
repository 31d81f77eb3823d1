#include "cgroup_walk.h"

#include "lib/base/proc.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#define DEPTH_MAX 32 /* as deep as the kernel programs look */

/* The cgroup was opened among its user's mounts, and they may have covered any name in it. */
static int open_within(int cgroup, const char *name, int flags)
{
    struct open_how how = {.flags = flags | O_CLOEXEC, .resolve = RESOLVE_NO_XDEV};
    int fd = syscall(__NR_openat2, cgroup, name, &how, sizeof(how));

    return fd < 0 ? -errno : fd;
}

/* A threaded cgroup refuses to list processes. It lists threads. */
static int open_list(int cgroup)
{
    AUTO_CLOSE int fd = open_within(cgroup, "cgroup.type", O_RDONLY);
    char type[16] = "";

    if (fd == -EXDEV)
        return fd;
    bool threaded = read(fd, type, sizeof(type) - 1) > 0 && starts_with(type, "threaded");

    return open_within(cgroup, threaded ? "cgroup.threads" : "cgroup.procs", O_RDONLY);
}

static int open_process_of(pid_t thread)
{
    AUTO_CLOSE int proc = proc_open(thread);
    struct proc_status status;

    if (proc_read_status(proc, &status))
        return -ESRCH;
    return status.tgid == thread ? take_fd(&proc) : proc_open(status.tgid);
}

static int walk(int cgroup, int depth, int (*visit)(int proc, void *argument), void *argument)
{
    int list = cgroup < 0 ? cgroup : open_list(cgroup), result = 0;

    if (list < 0)
        return list == -EXDEV ? list : 0; /* else it has been removed */
    AUTO_FCLOSE FILE *members = must(fdopen(list, "r"));
    int fd = open_within(cgroup, ".", O_RDONLY | O_DIRECTORY);
    AUTO_CLOSEDIR DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    char line[32];

    while (!result && fgets(line, sizeof(line), members)) {
        AUTO_CLOSE int proc = open_process_of(strtol(line, NULL, 10));

        result = proc < 0 ? 0 : visit(proc, argument);
    }
    for (struct dirent *entry;
         folder && !result && depth < DEPTH_MAX && (entry = readdir(folder));) {
        if (entry->d_type != DT_DIR || equals(entry->d_name, ".") || equals(entry->d_name, ".."))
            continue;
        AUTO_CLOSE int child = open_within(fd, entry->d_name, O_RDONLY | O_DIRECTORY);

        result = walk(child, depth + 1, visit, argument);
    }
    return result;
}

int cgroup_each_process(int cgroup, int (*visit)(int proc, void *argument), void *argument)
{
    return walk(cgroup, 1, visit, argument);
}

static int found_one(int proc, void *argument)
{
    (void)proc, (void)argument;
    return 1;
}

bool cgroup_is_spent(int cgroup, bool has_had_processes)
{
    AUTO_CLOSE int list = open_within(cgroup, "cgroup.procs", O_PATH);

    return list == -ENOENT ||
           (has_had_processes && cgroup_each_process(cgroup, found_one, NULL) != 1);
}
