/* What a process's region rings hold, as events. Only its shard's thread calls these. */
#pragma once

#include "held_rings.h"

/*
 * Delivers what has been written, and as unfinished what is open, to recordings that no longer
 * listen. Unless `is_thorough`, it may leave some, and then marks the process as behind.
 */
void ring_events_deliver(struct process *process, struct held_rings *held, bool is_thorough);
/* For process->deliver_earlier. */
void ring_events_deliver_until(struct process *process, uint64_t until_ns);

/* Delivers what is open as unfinished, and leaves it open. */
void ring_events_preview(struct process *process, uint8_t audience);

struct region_sighting {
    uint32_t own_tid, tid; /* in the process's pid namespace, and in the view */
    uint64_t start_ns;
    const char *name;
};

/* Calls `visit` for each region that is open, the oldest first. */
typedef void region_visitor(const struct region_sighting *region, void *argument);
void ring_events_visit_open(struct process *process, unsigned view, region_visitor *visit,
                            void *argument);
