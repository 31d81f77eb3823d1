/* Handing an event to each recording that wants it, to filter, sum or write as its own. */
#pragma once

#include "daemon/capture/process.h"
#include "daemon/pfw/event.h"

void deliver_event(struct process *process, uint8_t audience, const struct event *event);
struct plain_call;
/* The same with no event. Returns those of the audience that must get its event instead. */
uint8_t deliver_plain_call(struct process *process, uint8_t audience, const struct plain_call *call,
                           const struct file *file);
/* For a record that made no sense. */
void deliver_drop(struct process *process, uint8_t audience);
/* `tids` are those of the thread whose gap it is, or NULL. */
void deliver_loss(struct process *process, uint8_t audience, struct loss loss,
                  const uint32_t *tids);

/* Those of the audience that would take an event on this open file. The others mute it. */
uint8_t audience_of_file(struct process *process, uint8_t audience, const struct file *file);
