#include "hooks.h"

#include "loader.h"
#include "preemption.h"
#include "programs.h"
#include "tables.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#define HOOKS_MAX 32
#define CGROUP_HOOK "on_cgroup_attach"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bpf_link *links[HOOKS_MAX];
static size_t link_count;
static bool attached, follows_cgroups;
static unsigned users;
static uint64_t idle_since_ns;

static bool is_hook(const struct bpf_program *program)
{
    return loader_is_ready(program) && (bpf_program__type(program) == BPF_PROG_TYPE_TRACING ||
                                        bpf_program__type(program) == BPF_PROG_TYPE_TRACEPOINT);
}

static void detach(void)
{
    while (link_count)
        bpf_link__destroy(links[--link_count]);
    kernel_release_threads();
    follows_cgroups = false;
    STORE(attached, false);
}

struct bpf_link *hook_attach(struct bpf_program *program)
{
    if (bpf_program__type(program) != BPF_PROG_TYPE_TRACEPOINT)
        return bpf_program__attach_trace(program);
    /* libbpf would need tracefs mounted. */
    int fd = perf_tracepoint_open(bpf_program__section_name(program) + strlen("tp/"));
    struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event(program, fd);
    int error = fd < 0 ? -fd : errno;

    if (!link)
        close_fd(&fd);
    errno = error;
    return link;
}

static int add_link(struct bpf_program *program, struct failure *failure)
{
    if (link_count == HOOKS_MAX || !(links[link_count] = hook_attach(program)))
        return fail(failure, EOPNOTSUPP, "cannot attach to %s: %m; see `dftracer-ctl doctor`",
                    bpf_program__section_name(program));
    link_count++;
    return 0;
}

int hooks_acquire(struct failure *failure)
{
    LOCKED(&mutex);

    for (struct bpf_program *program = NULL; !attached && (program = programs_next(program));) {
        if (is_hook(program) && !equals(bpf_program__name(program), CGROUP_HOOK) &&
            add_link(program, failure)) {
            detach();
            return -EOPNOTSUPP;
        }
    }
    STORE(attached, true);
    users++;
    return 0;
}

int hooks_follow_cgroups(struct failure *failure)
{
    LOCKED(&mutex);

    if (follows_cgroups || programs_absence())
        return 0;
    struct bpf_program *program = program_named(CGROUP_HOOK);
    int result = loader_require(program);

    if (result)
        return fail(failure, EOPNOTSUPP,
                    "the kernel refused the program that follows cgroups: %s; see `dftracer-ctl "
                    "doctor`",
                    strerror(-result));
    result = add_link(program, failure);
    follows_cgroups = !result;
    return result;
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

    for (struct bpf_program *program = NULL; (program = programs_next(program));) {
        struct bpf_prog_info info = {};

        if (is_hook(program) &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(uint32_t){sizeof(info)}) == 0)
            skipped += info.recursion_misses;
    }
    return skipped;
}
