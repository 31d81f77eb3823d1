/* The settings that have calls summed: ours, and DFTracer's with their file of rules. */
#pragma once

#include "lib/base/failure.h"

/* As typed. Those with no default may be NULL. */
struct aggregation_choices {
    const char *aggregate, *min_duration;
    bool enabled;
    const char *type, *file, *interval_ms;
};

/* Adds its fields to `settings`; see settings.h. */
int aggregation_resolve(const struct dft_message *request, const struct aggregation_choices *typed,
                        struct dft_message *settings, struct failure *failure);
