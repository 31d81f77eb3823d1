/* What a thread is doing at this moment, with what only its process's memory tells. */
#pragma once

#include "daemon/kernel/look.h"

/*
 * As kernel_look. With `memory`, an open /proc/PID/mem, it also names the file of a call that takes
 * a path, and what a poll waits on; that can block for ever. With -1 it never blocks.
 */
int look_at_thread(int task, int memory, struct thread_look *look);
