/* The settings of the flight recorder. */
#pragma once

#include "choices.h"

int keeping_resolve(const struct choices *choices, struct failure *failure);
