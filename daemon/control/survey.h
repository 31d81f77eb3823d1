/* A recording's pending calls, without getting stuck where they are. */
#pragma once

#include "daemon/layers/pending.h"
#include "daemon/layers/waits.h"
#include "session.h"

/* If /proc does not answer, only those on open files that began during the recording. */
struct pending_call *survey_pending(struct session *session);
/* NULL if it lacks the waits layer, or a process's memory does not answer. */
struct sleeper *survey_sleepers(struct session *session);
