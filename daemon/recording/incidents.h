/* What a flight recorder's triggers learn from a member, on its shard's thread. */
#pragma once

#include "daemon/capture/process.h"
#include "daemon/pfw/event.h"
#include "recording.h"

/* Who it is about, as the recording has them. */
struct witness {
    struct recording *recording;
    const struct process_entry *process;
    int place;
};

/* `path` may be NULL. */
void incidents_note_event(const struct witness *witness, const struct event *event,
                          const char *path);
/* Whether a call that took so long, and ended then, has nothing to tell. */
bool incidents_pass_over(const struct triggers *triggers, uint64_t ns, uint64_t end_ns);
void incidents_note_end(const struct witness *witness, const char *app);
