#include "preemption.h"

#include "lib/base/proc.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <linux/perf_event.h>
#include <sys/klog.h>
#include <sys/utsname.h>

#define FIRST_PREEMPTING_RELEASE 7
#define KLOG_READ_ALL 3
#define KLOG_SIZE 10
#define MODE_LINE "Dynamic Preempt: "

/* The command line does not tell: most kernels since Linux 7 ignore preempt=none there. */
static bool log_denies_preemption(void)
{
    int size = klogctl(KLOG_SIZE, NULL, 0);
    AUTO_FREE char *log = size > 0 ? must(calloc(1, size + 1)) : NULL;
    const char *mode = "";

    if (!log || klogctl(KLOG_READ_ALL, log, size) < 0)
        return false;
    for (const char *at = log; (at = strstr(at, MODE_LINE));)
        mode = at += strlen(MODE_LINE);
    return starts_with(mode, "none\n") || starts_with(mode, "voluntary\n");
}

bool kernel_preempts_hooks(void)
{
    struct utsname system;

    uname(&system);
    return strtol(system.release, NULL, 10) >= FIRST_PREEMPTING_RELEASE &&
           strstr(system.version, "PREEMPT") && !log_denies_preemption();
}

/* Where it is not mounted, a mount that is attached nowhere serves, and changes nothing. */
static int open_tracefs(void)
{
    if (access("/sys/kernel/tracing/events", F_OK) == 0)
        return open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int system = syscall(__NR_fsopen, "tracefs", FSOPEN_CLOEXEC);

    if (system < 0 || syscall(__NR_fsconfig, system, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -1;
    return syscall(__NR_fsmount, system, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

static int id_of(const char *name)
{
    AUTO_CLOSE int tracefs = open_tracefs();
    AUTO_FREE char *path = format_string("events/%s/id", name);
    char id[16];

    return proc_read(tracefs, path, id, sizeof(id)) > 0 ? (int)strtol(id, NULL, 10) : -ENOENT;
}

bool perf_tracepoint_exists(const char *name)
{
    return id_of(name) >= 0;
}

/* The event counts our main thread alone, but its program runs for every task. */
int perf_tracepoint_open(const char *name)
{
    int id = id_of(name);
    struct perf_event_attr event = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof(event), .config = id};

    if (id < 0)
        return id;
    int fd = syscall(SYS_perf_event_open, &event, getpid(), -1, -1, PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? -errno : fd;
}
