/* What a thread is doing at this moment, by the kernel's own structures. It is not stopped. */
#pragma once

#include "bpf/waits.h"
#include "lib/base/basics.h"

/* Loads the program, which takes a moment. Otherwise the first look does. */
void kernel_prepare_looks(void);

/*
 * `task` is an open /proc/PID/task/TID, recorded or not, so the caller checks who may see the
 * result. This never blocks. `polled_fd` is what its poll waits on, or -1.
 */
int kernel_look(int task, int polled_fd, struct thread_look *look);
