#include "kernel_features.h"

#include "lib/base/proc.h"
#include "lib/base/text.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define UPROBE_COUNTERS "/sys/bus/event_source/devices/uprobe/format/ref_ctr_offset"

static int look_for_file(const char *path, struct failure *failure)
{
    return access(path, R_OK) ? fail(failure, ENOENT, "%s: %m", path) : 0;
}

/* The kernel's type information names its features, and anyone may read it. */
static int look_in_btf(const char *name, struct failure *failure)
{
    AUTO_FCLOSE FILE *types = fopen(KERNEL_BTF, "re");
    AUTO_FREE char *text = NULL;
    size_t capacity = 0;

    if (!types)
        return fail(failure, ENOENT, "cannot tell without BTF");
    while (getdelim(&text, &capacity, '\0', types) > 0)
        if (equals(text, name))
            return 0;
    return fail(failure, ENOENT, "the kernel has no %s", name);
}

static int look_for_bpf(const char *unused, struct failure *failure)
{
    (void)unused;
    return syscall(SYS_bpf, -1, NULL, 0) && errno == ENOSYS ? fail(failure, ENOSYS, "bpf(2): %m")
                                                            : 0;
}

static int look_at_lockdown(const char *path, struct failure *failure)
{
    char modes[128];

    proc_read(AT_FDCWD, path, modes, sizeof(modes));
    return strstr(modes, "[confidentiality]")
               ? fail(failure, EPERM, "lockdown forbids reading kernel memory")
               : 0;
}

static int look_for_cgroups(const char *path, struct failure *failure)
{
    if (syscall(__NR_openat2, -1, NULL, NULL, 0) && errno == ENOSYS)
        return fail(failure, ENOSYS, "openat2(2): %m");
    return look_for_file(path, failure);
}

static const struct {
    const char *name;
    int (*look)(const char *sign, struct failure *failure);
    const char *sign;
    enum grade if_missing;
    const char *cure;
} features[FEATURE_COUNT] = {
    [FEATURE_BPF] = {"eBPF", look_for_bpf, NULL, GRADE_FAILED,
                     "boot a kernel built with CONFIG_BPF_SYSCALL=y"},
    [FEATURE_BTF] =
        {"BTF", look_for_file, KERNEL_BTF, GRADE_FAILED,
         "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y; in a container, mount /sys"},
    [FEATURE_NO_LOCKDOWN] = {"no lockdown", look_at_lockdown, "/sys/kernel/security/lockdown",
                             GRADE_FAILED, "boot with lockdown=integrity"},
    [FEATURE_RINGS] = {"ring buffers", look_in_btf, "BPF_MAP_TYPE_RINGBUF", GRADE_FAILED,
                       "boot Linux 5.8 or later, or a vendor's kernel that has them"},
    [FEATURE_PORTABLE] = {"portable programs", look_in_btf, "BPF_TRACE_RAW_TP", GRADE_FAILED,
                          "as root, DFTRACER_LOG_LEVEL=DEBUG dftracerd check prints the "
                          "verifier's words; send those with a bug report"},
    [FEATURE_MODERN] = {"modern programs", look_in_btf, "bpf_rdonly_cast", GRADE_NOTE,
                        "the portable programs are used, which cost more for each call; Linux 6.2 "
                        "has what the modern ones need"},
    [FEATURE_HOOKS] = {"syscall hooks", look_in_btf, "btf_trace_sys_enter", GRADE_FAILED,
                       "boot a kernel built with CONFIG_BPF_EVENTS=y, CONFIG_FTRACE_SYSCALLS=y and "
                       "CONFIG_CGROUPS=y"},
    [FEATURE_UNSKIPPED] = {"unskipped hooks", look_in_btf, "trace_event_raw_sys_enter", GRADE_NOTE,
                           "Linux 7 skips hooks under load unless the preemptible programs are "
                           "used; mount tracefs on /sys/kernel/tracing, and leave `variant` unset"},
    [FEATURE_UPROBES] = {"uprobe counters", look_for_file, UPROBE_COUNTERS, GRADE_NOTE,
                         "I/O is recorded, but regions are not; they need CONFIG_UPROBE_EVENTS=y "
                         "and CAP_SYS_ADMIN"},
    [FEATURE_IO_URING] = {"io_uring hooks", look_in_btf, "btf_trace_io_uring_short_write",
                          GRADE_NOTE, "I/O through io_uring is not covered; that needs Linux 6.0"},
    [FEATURE_FAULTS] = {"page fault hooks", look_in_btf, "bpf_find_vma", GRADE_NOTE,
                        "--layers faults is not covered; that needs Linux 5.17 and perf events"},
    [FEATURE_WAITS] = {"scheduler hooks", look_in_btf, "btf_trace_sched_waking", GRADE_NOTE,
                       "--layers waits and --layers stacks are not covered"},
    [FEATURE_STACKS] = {"stack samples", look_for_file, "/proc/sys/kernel/perf_event_paranoid",
                        GRADE_NOTE, "--layers stacks is not covered; that needs perf events"},
    [FEATURE_STORAGE_BYTES] =
        {"storage accounting", look_for_file, "/proc/self/io", GRADE_NOTE,
         "cache and storage cannot be told apart; that needs CONFIG_TASK_IO_ACCOUNTING=y"},
    [FEATURE_CGROUPS] = {"cgroups", look_for_cgroups, "/sys/fs/cgroup", GRADE_NOTE,
                         "--pid works, but --cgroup needs openat2(2) and a mounted cgroup tree"},
};

void print_finding(enum grade grade, const char *name, const char *detail, const char *cure)
{
    static const char *const words[] = {"ok", "note", "FAILED"};
    AUTO_FREE char *visible = printable(detail);

    printf("%-7s %-18s %s\n", words[grade], name, visible);
    if (cure)
        printf("%-7s %-18s -> %s\n", "", "", cure);
    fflush(stdout);
}

bool features_report(feature_trial *const trials[FEATURE_COUNT])
{
    bool usable = true;

    for (int i = 0; i < FEATURE_COUNT; i++) {
        /* After one failure, the trials would only fail for the same reason. */
        feature_trial *trial = trials && usable ? trials[i] : NULL;
        struct failure failure;

        if (features[i].look(features[i].sign, &failure) || (trial && trial(&failure))) {
            print_finding(features[i].if_missing, features[i].name, failure.text, features[i].cure);
            usable &= features[i].if_missing != GRADE_FAILED;
        } else {
            print_finding(GRADE_OK, features[i].name, trial ? "tried" : "found", NULL);
        }
    }
    return usable;
}

static bool has_capability(int capability)
{
    AUTO_CLOSE int self = open("/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct proc_status status;

    return proc_read_status(self, &status) == 0 && (status.capabilities >> capability & 1);
}

bool has_tracing_privilege(void)
{
    return has_capability(CAP_SYS_ADMIN) ||
           (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

char *missing_capabilities(void)
{
    static const struct {
        int number;
        const char *name;
    } needed[] = {
        {CAP_SYS_ADMIN, " CAP_SYS_ADMIN"},
        {CAP_SYS_PTRACE, " CAP_SYS_PTRACE"},
        {CAP_SETUID, " CAP_SETUID"},
        {CAP_SETGID, " CAP_SETGID"},
        {CAP_SYS_CHROOT, " CAP_SYS_CHROOT"},
        {CAP_KILL, " CAP_KILL"},
        {CAP_DAC_OVERRIDE, " CAP_DAC_OVERRIDE"},
    };
    char names[128] = " ", *end = names;

    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        if (!has_capability(needed[i].number))
            end = stpcpy(end, needed[i].name);
    return copy_string(names + 1);
}
