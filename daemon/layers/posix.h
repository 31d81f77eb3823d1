/* File syscalls, and the ends of processes. */
#pragma once

#include "daemon/capture/process.h"

/* Call it once the last record of a process that has exited is read. */
void posix_deliver_exit(struct process *process);
