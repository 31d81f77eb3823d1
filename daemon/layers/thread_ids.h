/* A ring knows a thread by its id in its own pid namespace. A recording may see it from another. */
#pragma once

#include "held_rings.h"

/* What the kernel has said of the thread that calls itself `own`. */
void thread_ids_note(struct process *process, struct held_rings *held, uint32_t own,
                     const uint32_t tid[VIEWS]);
/* `depth` is that of the process's namespace. A thread that was never seen keeps its own id. */
void thread_ids_find(struct process *process, struct held_rings *held, int depth, uint32_t own,
                     uint32_t tid[VIEWS]);
void thread_ids_forget(struct process *process, struct held_rings *held);
