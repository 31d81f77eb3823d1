#include "hooks.h"

#include "preemption.h"
#include "programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* In this order, so that nothing begins whose end we would miss. */
static const char *const programs[] = {"on_exit",          "on_exec",           "on_fork",
                                       "on_cgroup_attach", "on_uring_complete", "on_uring_submit",
                                       "on_sys_exit",      "on_sys_enter"};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bpf_link *links[ARRAY_SIZE(programs)];
static bool attached;
static unsigned users;
static uint64_t idle_since_ns;

static void detach(void)
{
    for (size_t i = ARRAY_SIZE(links); i--;) {
        bpf_link__destroy(links[i]);
        links[i] = NULL;
    }
    /* These threads will now exit unseen. */
    for (unsigned slot = 0; slot < THREAD_SLOTS; slot++)
        if (kernel.threads[slot].process)
            kernel_command(COMMAND_RELEASE_THREAD, kernel.threads[slot].host_tid, 0);
    STORE(attached, false);
}

static struct bpf_link *attach(struct bpf_program *program)
{
    if (bpf_program__type(program) != BPF_PROG_TYPE_TRACEPOINT)
        return bpf_program__attach(program);
    /* libbpf would need tracefs mounted. */
    int fd = perf_tracepoint_open(bpf_program__section_name(program) + strlen("tp/"));
    struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event(program, fd);
    int error = fd < 0 ? -fd : errno;

    if (!link)
        close_fd(&fd);
    errno = error;
    return link;
}

int hooks_acquire(struct failure *failure)
{
    LOCKED(&mutex);

    for (size_t i = 0; !attached && i < ARRAY_SIZE(programs); i++) {
        struct bpf_program *program = bpf_object__find_program_by_name(kernel.object, programs[i]);

        if (!bpf_program__autoload(program))
            continue;
        links[i] = attach(program);
        if (!links[i]) {
            fail(failure, EOPNOTSUPP, "cannot attach to %s: %m; see `dftracer-ctl doctor`",
                 bpf_program__section_name(program));
            detach();
            return -EOPNOTSUPP;
        }
    }
    STORE(attached, true);
    users++;
    return 0;
}

void hooks_release(void)
{
    LOCKED(&mutex);

    users--;
    idle_since_ns = now_ns();
}

void hooks_detach_if_idle(uint64_t idle_ns)
{
    LOCKED(&mutex);

    if (attached && !users && now_ns() - idle_since_ns >= idle_ns)
        detach();
}

bool hooks_attached(void)
{
    return LOAD(attached);
}

uint64_t hooks_skipped(void)
{
    uint64_t skipped = 0;

    for (size_t i = 0; kernel.object && i < ARRAY_SIZE(programs); i++) {
        int fd = bpf_program__fd(bpf_object__find_program_by_name(kernel.object, programs[i]));
        struct bpf_prog_info info = {};

        if (fd >= 0 && bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) == 0)
            skipped += info.recursion_misses;
    }
    return skipped;
}
