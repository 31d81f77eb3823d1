#include "hooks.h"

#include "preemption.h"
#include "programs.h"
#include "tables.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#define HOOKS_MAX 32

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bpf_link *links[HOOKS_MAX];
static size_t link_count;
static bool attached;
static unsigned users;
static uint64_t idle_since_ns;

static bool is_hook(const struct bpf_program *program)
{
    return bpf_program__autoload(program) &&
           (bpf_program__type(program) == BPF_PROG_TYPE_TRACING ||
            bpf_program__type(program) == BPF_PROG_TYPE_TRACEPOINT);
}

static void detach(void)
{
    while (link_count)
        bpf_link__destroy(links[--link_count]);
    kernel_release_threads();
    STORE(attached, false);
}

struct bpf_link *hook_attach(struct bpf_program *program)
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

    for (struct bpf_program *program = NULL; !attached && (program = programs_next(program));) {
        if (is_hook(program) &&
            (link_count == HOOKS_MAX || !(links[link_count++] = hook_attach(program)))) {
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

    for (struct bpf_program *program = NULL; (program = programs_next(program));) {
        struct bpf_prog_info info = {};

        if (is_hook(program) &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(uint32_t){sizeof(info)}) == 0)
            skipped += info.recursion_misses;
    }
    return skipped;
}
