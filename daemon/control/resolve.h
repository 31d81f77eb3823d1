/* A request's settings, resolved by an agent that has become the caller. */
#pragma once

#include "request.h"

struct resolved {
    struct agent agent;
    struct dft_message settings; /* see lib/options/settings.h */
};

#define NOT_RESOLVED      \
    {                     \
        .agent = NO_AGENT \
    }

/* `extra` holds fields for the agent that are ours to set, not the client's; it may be NULL. */
int resolve_settings(const struct request *request, const struct dft_message *extra,
                     struct resolved *resolved);
void resolved_add_warnings(const struct resolved *resolved, struct dft_message *reply);
void resolved_free(struct resolved *resolved);
