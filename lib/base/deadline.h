/* Work that touches a user's memory or file system, and so may never return. */
#pragma once

#include "basics.h"

#include <sys/types.h>

/*
 * Runs `work` on a thread, and returns whether it finished in time. If not, `argument` is no
 * longer the caller's: the thread passes it to `discard`, if given, should the work ever end.
 */
bool finishes_within(uint64_t ns, uid_t user, void (*work)(void *), void (*discard)(void *),
                     void *argument);

/* Kills a child, and waits that long at most. One that is stuck is reaped whenever it ends. */
void kill_within(uint64_t ns, uid_t user, pid_t child);

/* How much of this user's work is past its deadline and still going. */
unsigned overdue_work_of(uid_t user);
