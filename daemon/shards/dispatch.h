/* From a process's records, in order, to those that read them. */
#pragma once

#include "daemon/capture/process.h"

/* Gives a member to each place that the kernel has filled. Returns whether any place is left. */
bool dispatch_meet_recordings(struct process *process);

/*
 * The record is not trusted beyond its header. If it has to wait, it is parked with all that
 * follow, and the shard's progress is held at `progress_ns`.
 */
void dispatch_record(struct process *process, const void *record, size_t size,
                     uint64_t progress_ns);
/* Tells each of a shard's processes how long the others have had records parked. */
void dispatch_compare_parked(struct process *processes);
/*
 * Reads the parked records, and then what the kernel keeps in tables. Returns false if a record for
 * that is still in the ring.
 */
bool dispatch_catch_up(struct process *process, uint64_t progress_ns);

/* Completes the files of those places, as a finalize does or for good. */
void dispatch_finalize(struct process *process, uint8_t audience);
void dispatch_end(struct process *process, uint8_t audience);
/* Ends all its members, and frees it. */
void dispatch_forget(struct process *process);
