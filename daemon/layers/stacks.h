/* Giving events their stacks. */
#pragma once

#include "daemon/capture/process.h"
#include "daemon/pfw/event.h"

/*
 * As deliver_event, but later for the recordings that have this layer. `stack_ns` names the
 * thread's snapshot, or is 0. The event's name, category and keys must be constants.
 */
void deliver_with_stack(struct process *process, uint8_t audience, const struct event *event,
                        uint64_t stack_ns);
/* The same for a file call, which gets a stack in the recordings that find it slow. */
void deliver_call_with_stack(struct process *process, uint8_t audience, const struct event *event);

struct live_thread;
/* At once, with what live_stacks_read has found. `thread` may be NULL. */
void deliver_with_live_stack(struct process *process, uint8_t audience, const struct event *event,
                             const struct live_thread *thread);
