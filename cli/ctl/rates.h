/* Rates, from the difference between two statuses. */
#pragma once

#include "lib/base/failure.h"

#include <jansson.h>

/* Replaces `last` by the present status, with rates, and with recording `id` alone if given. */
int rates_sample(json_t **last, uint64_t id, struct failure *failure);

/* The sum of the recordings' rates. */
json_t *rates_total(const json_t *recordings);
