/* The settings that have calls summed: ours, and DFTracer's with their file of rules. */
#pragma once

#include "choices.h"

/* Adds its fields to the choices' `settings`; see lib/options/settings.h. */
int aggregation_resolve(const struct choices *choices, struct failure *failure);
