/*
 * A program under a seccomp filter that kills it for any call that it does not make itself.
 * `confined` confines itself, pauses, and marks regions. `confined PROGRAM...` runs another under a
 * filter that also allows what loading takes.
 */
#include <dftracer/dftracer.h>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW(call)                                        \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define OWN_CALLS                                                                       \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), ALLOW(read), \
        ALLOW(write), ALLOW(exit_group)
#define OR_ELSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

static struct sock_filter running[] = {OWN_CALLS, OR_ELSE};
static struct sock_filter loading[] = {OWN_CALLS,
                                       ALLOW(execve),
                                       ALLOW(brk),
                                       ALLOW(openat),
                                       ALLOW(close),
                                       ALLOW(mmap),
                                       ALLOW(munmap),
                                       ALLOW(mprotect),
                                       ALLOW(pread64),
                                       ALLOW(newfstatat),
                                       ALLOW(fstat),
                                       ALLOW(prctl),
                                       ALLOW(rseq),
                                       ALLOW(prlimit64),
                                       ALLOW(set_tid_address),
                                       ALLOW(getpid),
                                       ALLOW(getrandom),
                                       ALLOW(faccessat),
                                       ALLOW(set_robust_list),
#ifdef __x86_64__
                                       ALLOW(access),
                                       ALLOW(arch_prctl),
#endif
                                       OR_ELSE};

static void nest(int depth)
{
    DFTRACER_C_FUNCTION_START();
    DFTRACER_C_FUNCTION_UPDATE_INT("depth", depth);
    if (depth < 3)
        nest(depth + 1);
    DFTRACER_C_FUNCTION_END();
}

int main(int argc, char **argv)
{
    static char long_text[2000] = {[0 ... 1998] = 'x'};
    struct sock_fprog filter =
        argc > 1 ? (struct sock_fprog){sizeof(loading) / sizeof(*loading), loading}
                 : (struct sock_fprog){sizeof(running) / sizeof(*running), running};
    char line[32];
    int length = snprintf(line, sizeof(line), "paused %d\n", getpid());

    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        return 2;
    if (argc > 1)
        return execv(argv[1], argv + 1);
    if (write(STDOUT_FILENO, line, length) != length || read(STDIN_FILENO, line, 1) != 1)
        return 3;
    DFTRACER_C_INIT(NULL, NULL, NULL);
    DFTRACER_C_REGION_START(outer);
    DFTRACER_C_REGION_UPDATE_STR(outer, "text", long_text);
    DFTRACER_C_METADATA(note, "key", "value");
    nest(1);
    DFTRACER_C_REGION_END(outer);
    DFTRACER_C_FINI();
    return 0;
}
