/*
 * Live counts of calls, by job, user and mount. Each call counts once, however many recordings hold
 * it. These functions are for the process's shard.
 */
#pragma once

#include "accounts.h"
#include "daemon/recording/member.h"

/* Counts a call, if any recording of the audience takes it. */
void meters_count(struct process *process, uint8_t audience, const struct event *event);
/* Notes a call on that file that has been under way for so long. */
void meters_note_stall(struct member *member, const struct file *file, uint64_t ns);
void meters_tend(struct process *process, uint64_t time_ns);
void meters_forget(struct process *process);
