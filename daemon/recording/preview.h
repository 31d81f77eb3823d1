/*
 * A preview has the events that a member would get if its recording stopped now. It goes into a
 * dump alone, so each of them is still recorded once, when it ends.
 */
#pragma once

#include "daemon/pfw/keeper.h"
#include "member.h"

struct preview {
    struct member *member;
    struct member stand_in;
    struct ledger unheard;
    void (*deliver_earlier)(struct process *process, uint64_t until_ns);
};

/* Until preview_end, events for the member's place go to the stand-in. Deliver no others. */
void preview_begin(struct preview *preview, struct member *member);
void preview_end(struct preview *preview);
/* Returns an excerpt for each of the member's traces, and frees the preview's. */
struct excerpt *preview_take(struct preview *preview, unsigned dump, uint64_t since_ns);
