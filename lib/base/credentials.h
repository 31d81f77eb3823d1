/* Acting as a user on one thread, so that the kernel decides what that user may do. */
#pragma once

#include "basics.h"

#include <sys/types.h>

struct credentials {
    uid_t uid;
    gid_t gid;
    bool privileged; /* may trace anyone: real root, not a container's */
    size_t group_count;
    gid_t *groups;
};

/* Runs `action` on this thread with the user's effective ids. Signals cannot reach us by those. */
int act_as(const struct credentials *user, int (*action)(void *), void *argument);

/* Makes a single-threaded process that user for good. */
int become(const struct credentials *user);
