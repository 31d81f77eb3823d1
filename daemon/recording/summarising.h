/* A member of a recording that writes a summary. It has no trace of its own. */
#pragma once

#include "daemon/pfw/event.h"
#include "member.h"

void summarise_event(struct member *member, const struct event *event);
/* If not, the file is muted. */
bool summarise_takes_file(struct member *member, const struct file *file);
void summarise_thread(struct member *member, const struct usage_record *record);

/* These two take any member. */

/* Brings its program's totals, and the ledger, up to date. */
void summarise_until_now(struct member *member);
/* Before member_end. */
void summarise_end(struct member *member);
