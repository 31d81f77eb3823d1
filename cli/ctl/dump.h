/* Having a daemon write what its flight recorders hold. */
#pragma once

#include "lib/options/options.h"

#include <jansson.h>

/* On this node. The answer has `dumps`. */
int dump_here(const struct options *options, json_t **answer, struct failure *failure);
