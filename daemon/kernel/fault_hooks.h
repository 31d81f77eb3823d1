/* The hooks on page faults, which every fault on the node pays for: on only while wanted. */
#pragma once

#include "lib/base/basics.h"

/* Returns 0, or a negative errno if this kernel cannot. */
int fault_hooks_acquire(void);
void fault_hooks_release(void);
