/* The short way for most calls: from their facts to shorthand, with no event in between. */
#pragma once

#include "call_facts.h"

/* `traits` are those that its event would have. Returns the places that still need that event. */
uint8_t plain_call_deliver(struct process *process, uint8_t audience, const struct call_facts *call,
                           unsigned traits);
