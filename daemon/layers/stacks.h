/* Giving events their stacks. */
#pragma once

#include "daemon/capture/process.h"
#include "daemon/pfw/event.h"

/* As deliver_event. `stack_ns` names the thread's snapshot, or is 0. */
void deliver_with_stack(struct process *process, uint8_t audience, const struct event *event,
                        uint64_t stack_ns);
