/* From a syscall, or a request that stands for one, to its events. */
#pragma once

#include "call_facts.h"

/*
 * Fills in all that a record has, with `targets` as room for its two. Returns -EINVAL and -EAGAIN
 * as a reader does.
 */
int call_read(struct process *process, const struct call_record *record, size_t fixed_size,
              size_t size, struct call_facts *call, struct target targets[2]);
void call_deliver(struct process *process, uint8_t audience, const struct call_facts *call);
