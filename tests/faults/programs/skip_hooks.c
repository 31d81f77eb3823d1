/*
 * Preloaded into the daemon. The hooks named in SKIPPED_HOOKS never run, as Linux 7 may have it,
 * and the verifier seems to refuse the program that REFUSED_PROGRAM names.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static long (*real_syscall)(long number, ...);

static int is_skipped(unsigned program)
{
    struct bpf_prog_info info = {};
    union bpf_attr request = {.info = {program, sizeof(info), (unsigned long)&info}};

    real_syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &request, sizeof(request));
    return info.name[0] && strstr(getenv("SKIPPED_HOOKS") ?: "", info.name);
}

long syscall(long number, ...)
{
    long args[6];
    va_list list;

    va_start(list, number);
    for (int i = 0; i < 6; i++)
        args[i] = va_arg(list, long);
    va_end(list);
    real_syscall = real_syscall ?: dlsym(RTLD_NEXT, "syscall");
    const union bpf_attr *request = (void *)args[1];

    if (number == SYS_bpf && (int)args[0] == BPF_PROG_LOAD && request->insn_cnt > 2 &&
        request->prog_name[0] &&
        !strncmp(request->prog_name, getenv("REFUSED_PROGRAM") ?: "",
                 sizeof(request->prog_name) - 1))
        return errno = EINVAL, -1;
    if (number == SYS_bpf &&
        (((int)args[0] == BPF_LINK_CREATE && is_skipped(request->link_create.prog_fd)) ||
         ((int)args[0] == BPF_RAW_TRACEPOINT_OPEN && is_skipped(request->raw_tracepoint.prog_fd))))
        return open("/dev/null", O_RDONLY | O_CLOEXEC);
    return real_syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
