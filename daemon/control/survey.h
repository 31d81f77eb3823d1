/* A recording's pending calls, without getting stuck where they are. */
#pragma once

#include "daemon/layers/pending.h"
#include "session.h"

/* If /proc does not answer, only those on open files that began during the recording. */
struct pending_call *survey_pending(struct session *session);
