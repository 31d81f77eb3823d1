/* Making one dump of a recording that keeps its last stretch. */
#pragma once

#include "session.h"

struct dump_order {
    unsigned number;
    const char *reason, *cause;
    uint64_t trigger_ns; /* if not 0, it reaches back at least to then */
    bool is_last;        /* every process has left the recording */
};

/*
 * Returns what docs/protocol.md says of a dump, once its files are complete. One at a time, and
 * the recording must not close meanwhile. `until_ns` is where the last dump ended, and then this.
 */
json_t *dump_make(struct session *session, const struct dump_order *order, uint64_t *until_ns);

/* From when a dump would have events now. Returns whether memory has cut that short. */
bool dump_find_start(const struct recording *recording, uint64_t wanted_ns, uint64_t *since_ns);
/* The start of the stretch that was asked for. */
uint64_t dump_wanted_start(const struct recording *recording, uint64_t time_ns);
