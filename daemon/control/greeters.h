/* Without kernel programs, a process is known only once its library greets us. */
#pragma once

#include "caller.h"

/* Enters the caller in the recordings of its nearest recorded ancestor, as a fork would have. */
void greeters_follow_ancestor(const struct caller *caller);
/* Tells the caller's recordings which program it runs, as its first call would have. */
void greeters_identify(const struct caller *caller);
