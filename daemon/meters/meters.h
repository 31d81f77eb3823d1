/*
 * The node's live counts of calls, by job, user and mount. Each call counts once, however many
 * recordings hold it. docs/metrics.md has the limits.
 */
#pragma once

#include "daemon/recording/member.h"
#include "daemon/summary/counts.h"
#include "daemon/summary/names.h"

#define MOUNT_NAME_MAX SHORT_NAME_SIZE

/* Totals since the job was first seen. */
struct meter_reading {
    char job_id[JOB_VALUE_MAX]; /* empty outside jobs */
    uint32_t uid;
    bool has_ended;
    char mount[MOUNT_NAME_MAX], fstype[FSTYPE_MAX];
    struct call_counts of[CALL_CLASSES];
    uint64_t stalled_calls, longest_stall_ns;
};

struct latencies {
    uint64_t calls[LATENCY_BUCKETS], ns;
};

/* Of all jobs, for as long as some job has a reading on it. */
struct mount_reading {
    char mount[MOUNT_NAME_MAX], fstype[FSTYPE_MAX];
    struct latencies of[CALL_CLASSES];
};

/* Call it before any recording starts. */
void meters_enable(void);
/* How long the readings of a job outlast it. */
void meters_set_linger(uint64_t ns);

/* Both give a copy, to be freed. */
struct meter_reading *meters_read(size_t *count);
struct mount_reading *meters_read_mounts(size_t *count);
/* The stalls that were noted since the last time replace those before them. */
void meters_publish_stalls(void);

/* The rest is for the process's shard. */

extern bool meters_are_on;

/* Counts a call, if any recording of the audience takes it. */
void meters_count(struct process *process, uint8_t audience, const struct event *event);
/* Notes a call on that file that has been under way for so long. */
void meters_note_stall(struct member *member, const struct file *file, uint64_t ns);
void meters_tend(struct process *process, uint64_t time_ns);
void meters_forget(struct process *process);
