/*
 * The kernel reads a probe's page while it holds up every fork on the node. So a file system that
 * a user can stall at will, FUSE or an overlay that may hide one, must not hold a probe.
 */
#pragma once

#include "lib/base/basics.h"

/* `file` is mapped by the process `proc`. */
bool user_may_stall(int file, int proc);
