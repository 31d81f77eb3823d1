/* The calls that the kernel sums: part of the posix layer, whose state they are. */
#pragma once

#include "daemon/capture/process.h"

int tallies_read(struct process *process, const void *record, size_t size);
/* Takes what is new in the process's tallies. */
int tallies_harvest(struct process *process);
void tallies_forget(struct process *process);
