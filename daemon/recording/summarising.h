/* A member of a recording that writes a summary. It has no trace of its own. */
#pragma once

#include "daemon/pfw/event.h"
#include "member.h"

void summarise_event(struct member *member, const struct event *event);
void summarise_thread(struct member *member, const struct usage_record *record);
/* Brings its program's totals, and the ledger, up to that time. */
void summarise_until(struct member *member, uint64_t time_ns);
void summarise_forget(struct member *member);
size_t summarise_memory(const struct member *member);
