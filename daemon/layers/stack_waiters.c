#include "stack_waiters.h"

bool has_room_for_stacks(const struct process *process)
{
    const struct allowance *memory = &process->share->memory;

    return LOAD(memory->used) < memory->limit / 2;
}

static size_t text_size_of(const struct arg *arg)
{
    return arg->type == ARG_TEXT || arg->type == ARG_WORD ? strlen(arg->text) + 1 : 0;
}

struct waiter *waiter_new(struct process *process, uint8_t audience, const struct event *event)
{
    struct allowance *memory = &process->share->memory;
    size_t size = sizeof(struct waiter) + event->arg_count * sizeof(struct arg);

    for (uint32_t i = 0; i < event->arg_count; i++)
        size += text_size_of(&event->args[i]);
    struct waiter *waiter = allowance_take(memory, size);
    char *texts = (char *)(waiter->args + event->arg_count);

    *waiter =
        (struct waiter){.size = size, .since_ns = now_ns(), .audience = audience, .event = *event};
    waiter->event.args = waiter->args;
    for (uint32_t i = 0; i < event->arg_count; i++) {
        size_t text_size = text_size_of(&event->args[i]);

        waiter->args[i] = event->args[i];
        if (text_size)
            waiter->args[i].text = memcpy(texts, event->args[i].text, text_size);
        texts += text_size;
    }
    if (event->target) {
        waiter->targets[0] = target_keep(event->target, memory);
        waiter->event.target = &waiter->targets[0];
    }
    if (event->peer) {
        waiter->targets[1] = target_keep(event->peer, memory);
        waiter->event.peer = &waiter->targets[1];
    }
    return waiter;
}

void waiter_free(struct process *process, struct waiter *waiter)
{
    struct allowance *memory = &process->share->memory;

    chore_drop(&waiter->chore);
    for (size_t i = 0; i < ARRAY_SIZE(waiter->targets); i++)
        target_free(&waiter->targets[i], memory);
    allowance_give_back(memory, waiter, waiter->size);
}
