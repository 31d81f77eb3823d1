/* A shard: one of an owner's rings, the thread that drains it, and the processes that write to it.
 */
#pragma once

#include "daemon/recording/member.h"

typedef void member_visitor(struct member *member, void *argument);

/* Work for a shard's thread, done once it has read all that was recorded before. */
struct errand {
    struct errand *next;
    uint32_t recording;
    uint32_t process; /* 0 for all the recording's */
    member_visitor *visit;
    void *argument;
    bool end;        /* then the member ends, and its process leaves the recording */
    bool is_patient; /* it waits, as `end` does, for the events that layers hold back */
    bool visited, done;
    uint64_t due_ns;
};

/* Returns NULL, with errno set, if it cannot. */
struct shard *shard_start(struct share *share, unsigned index);
/* It has no process left. */
void shard_stop(struct shard *shard);

void shard_send(struct shard *shard, struct errand *errand);
void shard_await(struct shard *shard, struct errand *errand);
/* Ends its pause. */
void shard_wake(struct shard *shard);
