/* The node's table of meters, for this folder alone. */
#pragma once

#include "meters.h"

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
