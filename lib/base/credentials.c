#include "credentials.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Raw syscalls throughout: libc's wrappers would change every thread. */

struct capabilities {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct data[2];
};

static long transfer_capabilities(long call, struct capabilities *capabilities)
{
    capabilities->header = (struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0};
    return syscall(call, &capabilities->header, capabilities->data);
}

/* A daemon that is not root serves only its own user. */
static bool ids_differ(const struct credentials *user)
{
    return getuid() == 0 || user->uid != getuid();
}

/* Root in a container may be unable to, and then serves only root. */
static bool set_groups(const struct credentials *user)
{
    return syscall(SYS_setgroups, user->group_count, user->groups) == 0 ||
           (errno == EPERM && user->uid == getuid());
}

int act_as(const struct credentials *user, int (*action)(void *), void *argument)
{
    if (user->privileged)
        return action(argument);
    int group_count = getgroups(0, NULL);
    AUTO_FREE gid_t *groups = must(calloc(group_count + 1, sizeof(gid_t)));
    bool switching = ids_differ(user);
    uid_t uid = geteuid();
    gid_t gid = getegid();
    struct capabilities own, none;
    int result = -EPERM;

    if (getgroups(group_count, groups) < 0 || transfer_capabilities(SYS_capget, &own))
        return -errno;
    none = own;
    none.data[0].effective = none.data[1].effective = 0;
    if ((!switching || (set_groups(user) && !syscall(SYS_setresgid, -1, user->gid, -1) &&
                        !syscall(SYS_setresuid, -1, user->uid, -1))) &&
        !transfer_capabilities(SYS_capset, &none))
        result = action(argument);
    if (syscall(SYS_setresuid, -1, uid, -1) || transfer_capabilities(SYS_capset, &own) ||
        syscall(SYS_setresgid, -1, gid, -1))
        abort(); /* going on as somebody else would be worse */
    if (switching)
        syscall(SYS_setgroups, group_count, groups);
    return result;
}

int become(const struct credentials *user)
{
    struct capabilities none = {};

    if (ids_differ(user) && (!set_groups(user) || setresgid(user->gid, user->gid, user->gid) ||
                             setresuid(user->uid, user->uid, user->uid)))
        return -errno;
    if (!user->privileged && transfer_capabilities(SYS_capset, &none))
        return -errno;
    return prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? -errno : 0;
}
