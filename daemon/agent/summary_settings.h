/* The settings of a recording that writes a summary. */
#pragma once

#include "choices.h"

/* First of all: it takes from the choices what a summary has no use for, with a warning. */
int summary_settings_resolve(struct choices *choices, struct failure *failure);
