/* The threads of a recording that are held up, as against those that are idle. */
#pragma once

#include "session.h"

/* The `waits` of a status or a summary; docs/service.md says which count. */
json_t *blocked_list(const struct session *session);
