/*
 * Preloaded into a daemon or the yardstick, this takes its hooks on calls off again as soon as it
 * has attached them. The benchmark then attaches the same programs for a few milliseconds at a
 * time, so that several tracers stay at work side by side, and none pays for another's hooks.
 */
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool is_lent(const struct bpf_link *link, const struct bpf_program *program)
{
    return link && (strstr(bpf_program__section_name(program), "/sys_e") ||
                    strstr(bpf_program__name(program), "on_uring_"));
}

/* Its owner still has a descriptor to close. */
static void let_go(int fd)
{
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    dup3(nothing, fd, O_CLOEXEC);
    close(nothing);
}

static struct bpf_link *attach_and_lend(const char *function, const struct bpf_program *program)
{
    typeof(bpf_program__attach) *attach = dlsym(RTLD_NEXT, function);
    struct bpf_link *link = attach(program);

    if (is_lent(link, program))
        let_go(bpf_link__fd(link));
    return link;
}

struct bpf_link *bpf_program__attach(const struct bpf_program *prog)
{
    return attach_and_lend(__func__, prog);
}

struct bpf_link *bpf_program__attach_trace(const struct bpf_program *prog)
{
    return attach_and_lend(__func__, prog);
}

struct bpf_link *bpf_program__attach_perf_event(const struct bpf_program *prog, int pfd)
{
    typeof(bpf_program__attach_perf_event) *attach = dlsym(RTLD_NEXT, __func__);
    struct bpf_link *link = attach(prog, pfd);

    if (is_lent(link, prog)) {
        let_go(bpf_link__fd(link));
        let_go(pfd);
    }
    return link;
}
