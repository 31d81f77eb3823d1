/*
 * Where a shard that is behind leaves its traces' drafts, for any shard of its share to write out
 * and compress. Each draft has its turn in its output's queue already, so its file keeps its order.
 */
#pragma once

#include "shorthand.h"

#define TRAY_DRAFTS_MAX 16

/* Zeroes are an empty one. */
struct tray {
    pthread_mutex_t mutex;
    struct left_draft *drafts; /* the oldest first */
    unsigned draft_count, sleeper_count;
    int sleepers[SHARE_SHARDS]; /* their eventfds */
};

/* Until tray_end_use, the calling thread leaves full drafts there, for so many shards in all. */
void tray_begin_use(struct tray *tray, unsigned shard_count);
void tray_end_use(void);
bool tray_is_in_use(void);

/* Takes over the draft's text. If the tray is full, it finishes the oldest draft: it never waits.
 */
void tray_leave(const struct draft *draft, struct output *output, struct chunk *turn);
/* Finishes the oldest draft. Returns whether there was one. */
bool tray_finish_one(struct tray *tray);

/* False if a draft waits. Otherwise the next may write to that eventfd, until tray_end_sleep. */
bool tray_begin_sleep(struct tray *tray, int wake_fd);
void tray_end_sleep(struct tray *tray, int wake_fd);
void tray_wake_sleepers(struct tray *tray);
