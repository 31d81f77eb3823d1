#include "stacks.h"

#include "daemon/kernel/scheduler.h"
#include "daemon/recording/deliver.h"
#include "layer.h"

void deliver_with_stack(struct process *process, uint8_t audience, const struct event *event,
                        uint64_t stack_ns __attribute__((unused)))
{
    deliver_event(process, audience, event);
}

static int attach(void)
{
    return scheduler_acquire(true);
}

const struct layer stacks_layer = {
    .attach = attach,
    .detach = scheduler_release,
};
