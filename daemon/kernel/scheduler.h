/* The hooks on the scheduler, and the threads' schedules that they keep. */
#pragma once

#include "bpf/waits.h"
#include "lib/base/basics.h"

/* The first call loads the programs. The hooks stay until as many releases. */
int scheduler_acquire(bool needs_stacks);
void scheduler_release(void);
/* NULL until they have been loaded. The rest needs that they have. */
struct bpf_object *scheduler_object(void);

/* Changes whenever the process has a new schedule. */
uint32_t scheduler_threads_begun(uint32_t process);
/* The first slot of the process's at or after that one, or SCHEDULE_SLOTS. */
unsigned scheduler_next_slot(uint32_t process, unsigned slot);
/* Copies a schedule as it is between two hooks. */
void scheduler_read(unsigned slot, struct schedule *copy);
/* Once all of a sum has been taken, the kernel may use it for other sleeps. */
void scheduler_note_taken(unsigned slot, unsigned sum, uint32_t count);

/* Gives the thread, an open /proc/PID/task/TID, a schedule if it has none. */
void scheduler_watch(int task, uint32_t process);
/* Brings its measures up to date. False if the thread is gone. */
bool scheduler_measure(unsigned slot);
void scheduler_forget(unsigned slot);
