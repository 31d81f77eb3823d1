/* Who is on the other end of a connection, and what they may trace. */
#pragma once

#include "lib/base/credentials.h"
#include "lib/base/failure.h"
#include "lib/base/proc.h"

struct caller {
    struct credentials user;
    int proc;
    struct proc_status status;
    bool is_site; /* no client, but the site: it owns what it starts, and traces as `user` could */
};

int caller_identify(struct caller *caller, int socket, struct failure *failure);
void caller_destroy(struct caller *caller);

/* Opens the process that the caller knows as `pid`, if they may trace it. */
int caller_open_process(const struct caller *caller, const char *pid, struct failure *failure);

/* Whether a recording with this owner is theirs to see and to stop. */
bool caller_may_see(const struct caller *caller, uid_t owner, bool owner_is_privileged);

/* By the kernel's rule for ptrace, less Yama's. */
bool caller_may_trace(const struct caller *caller, int proc);
