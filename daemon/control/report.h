/* The JSON of summaries and of status; docs/protocol.md lists the fields. */
#pragma once

#include "daemon/layers/pending.h"
#include "session.h"

/* The lists `in_flight` and `waits`, in an object. */
json_t *report_stalls(const struct session *session, const struct pending_call *calls);
/* Takes over `stalls`, which may be NULL. */
char *report_summary(struct session *session, const char *reason, unsigned still_running,
                     json_t *stalls);
/* Of a recording that is still going. */
json_t *report_live(struct session *session, bool is_stopping);
/* Takes over the list of those. */
char *report_status(json_t *recordings, bool for_root);
