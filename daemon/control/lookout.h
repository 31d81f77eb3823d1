/* The triggers that no event tells of: a call that goes on, a standstill, and the time limit. */
#pragma once

#include "session.h"

/* Fires the recording's triggers. It can take a few seconds. */
void lookout_look(struct lookout *lookout, struct session *session);
