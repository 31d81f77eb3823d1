/* The settings of the waits and stacks layers. */
#pragma once

#include "choices.h"

int sampling_resolve(const struct choices *choices, struct failure *failure);
