/* Gathering a dump from a recording's live processes, with all that is in flight in them. */
#pragma once

#include "daemon/pfw/keeper.h"
#include "pending.h"
#include "waits.h"

struct gathering {
    unsigned dump;
    uint64_t since_ns;
    struct pending_call *calls;
    struct sleeper *sleepers;
    struct excerpt *excerpts;
};

/* A member_visitor, which adds to the excerpts. */
void excerpts_gather(struct member *member, void *gathering);
