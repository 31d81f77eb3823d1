/* The JSON of summaries and of status; docs/protocol.md lists the fields. */
#pragma once

#include "session.h"

char *report_summary(struct session *session, const char *reason, unsigned still_running);
/* Of a recording that is still going. */
json_t *report_live(struct session *session, bool is_stopping);
/* Takes over the list of those. */
char *report_status(json_t *recordings);
