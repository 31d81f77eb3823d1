/* Kernels that preempt a task inside a BTF tracepoint's program, and the hooks that suit them. */
#pragma once

#include "lib/base/basics.h"

/* True unless this kernel is known not to. */
bool kernel_preempts_hooks(void);

/* Opens perf's tracepoint "GROUP/NAME", for a program to attach to. Returns a descriptor. */
int perf_tracepoint_open(const char *name);
bool perf_tracepoint_exists(const char *name);
