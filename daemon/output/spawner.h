/*
 * A thread with a descriptor table of its own, which starts the agents. A child of any other thread
 * would close all our descriptors at exec, and one on a hung FUSE mount would hang it.
 */
#pragma once

#include <sys/types.h>

/* Call it before any user's file is open. */
int spawner_start(void);

enum child_kind { CHILD_AGENT, CHILD_UNWINDER };

/* Runs `dftracerd agent` or `unwinder` with these as descriptors 3, 4 and 5. Returns its pid, or
 * -errno. */
pid_t spawner_spawn(enum child_kind kind, const int descriptors[3]);
