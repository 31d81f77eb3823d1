#include "wait_calls.h"

static const char *const names[MAX_SYSCALLS] = {
#include <syscall_names.inc>
};

/* Those of bpf/syscall_table.h wait on their file. */
static const uint8_t roles[MAX_SYSCALLS] = {
    [__NR_write] = WAITS_TO_SEND,
    [__NR_writev] = WAITS_TO_SEND,
    [__NR_sendto] = WAITS_TO_SEND,
    [__NR_sendmsg] = WAITS_TO_SEND,
    [__NR_sendmmsg] = WAITS_TO_SEND,
    [__NR_connect] = WAITS_TO_SEND,
    [__NR_shutdown] = WAITS_TO_SEND,
    [__NR_recvfrom] = WAITS_ON_FD,
    [__NR_recvmsg] = WAITS_ON_FD,
    [__NR_recvmmsg] = WAITS_ON_FD,
    [__NR_accept] = WAITS_ON_FD,
    [__NR_accept4] = WAITS_ON_FD,
    [__NR_tee] = WAITS_ON_FD,
    [__NR_vmsplice] = WAITS_ON_FD,
    [__NR_mq_timedreceive] = WAITS_ON_FD,
    [__NR_mq_timedsend] = WAITS_ON_FD,
    [__NR_ppoll] = WAITS_ON_POLL,
#ifdef __NR_poll
    [__NR_poll] = WAITS_ON_POLL,
#endif
    [__NR_futex] = WAITS_ON_ADDRESS,
    [__NR_wait4] = WAITS_ON_CHILD,
};

void wait_calls_fill(struct wait_settings *settings)
{
    memcpy(settings->roles, roles, sizeof(roles));
}

enum wait_role wait_role_of(int nr)
{
    return (unsigned)nr < MAX_SYSCALLS ? roles[nr] : WAITS_ON_NOTHING;
}

const char *wait_call_name(int nr)
{
    if (nr == IN_FAULT)
        return "fault";
    return (unsigned)nr < MAX_SYSCALLS ? names[nr] ?: "unknown" : NULL;
}
