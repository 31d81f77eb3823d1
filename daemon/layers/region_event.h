/* The event of a program's record, whether that came by the kernel or by a region ring. */
#pragma once

#include "daemon/capture/process.h"

/* Returns -EINVAL for nonsense. */
int region_deliver(struct process *process, const struct region_record *record, size_t size);
