/* Gives a trace the layout of each striped file whose data it moves. */
#pragma once

#include "daemon/pfw/event.h"
#include "recording.h"

/* What one trace has asked, and has yet to be told. */
struct striping {
    struct layout_question *questions;
    unsigned count;
};

/* `pid` is the process as the recording's owner sees it. */
void striping_ask(struct striping *striping, struct recording *recording, struct trace *trace,
                  const struct event *event, struct named_file *named, uint32_t pid);
/* Writes the answers that have come. With `is_last`, it gives up on the rest. */
void striping_write(struct striping *striping, struct trace *trace, bool is_last);
/* Whether a question on an event from up to that time is open, and will be answered soon. */
bool striping_is_awaited(const struct striping *striping, const struct recording *recording,
                         uint64_t until_ns);
