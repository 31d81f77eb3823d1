/* Events that wait for their stacks, while their process's other events go on. */
#pragma once

#include "daemon/capture/process.h"
#include "daemon/pfw/event.h"
#include "daemon/unwinding/queue.h"

struct waiter {
    struct waiter *prev, *next;
    size_t size;
    uint64_t since_ns;
    uint8_t audience;
    uint8_t may_see;     /* those of them that may have the stack */
    bool lacks_snapshot; /* it is a slow call, whose snapshot may be the thread's next record */
    struct chore *chore; /* or NULL */
    struct event event;
    struct target targets[2];
    struct arg args[];
};

/* Half the allowance: past it, no event waits and no snapshot is kept. Names need the rest. */
bool has_room_for_stacks(const struct process *process);

/* Copies the event. Its name, its category and its keys must be constants. */
struct waiter *waiter_new(struct process *process, uint8_t audience, const struct event *event);
void waiter_free(struct process *process, struct waiter *waiter);
