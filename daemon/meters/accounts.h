/* The node's table of meters. Any thread may use it. docs/metrics.md has its limits. */
#pragma once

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

extern bool meters_are_on;

/* Call it before any recording starts. */
void meters_enable(void);
/* How long the readings of a job outlast it. */
void meters_set_linger(uint64_t ns);

/* Both give a copy, to be freed. */
struct meter_reading *meters_read(size_t *count);
struct mount_reading *meters_read_mounts(size_t *count);
/* The stalls that were noted since the last time replace those before them. */
void meters_publish_stalls(void);

/* One user's processes that have one job id. */
struct metered_job;
/* A job's counts on one mount. It lasts as long as the job is held. */
struct account;

struct metered_job *metered_job_hold(const char *id, uint32_t uid);
void metered_job_drop(struct metered_job *job);

/* The mount point is the head of the path. A length of 0 stands for one that is unknown. */
struct account *account_find(struct metered_job *job, const char *path, size_t length,
                             const char *fstype);
void account_add(struct account *account, const struct call_counts counts[CALL_CLASSES],
                 const struct latencies latencies[CALL_CLASSES]);
void account_note_stall(struct account *account, uint64_t ns);
