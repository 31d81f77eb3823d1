/* Each tenant's shards, from their first recording until a moment after their last process. */
#pragma once

#include "daemon/recording/naming.h"
#include "lib/base/failure.h"
#include "shard.h"

struct share_sizes {
    unsigned shard_count;
    size_t ring_size;
    uint64_t rings_memory; /* for all tenants; past it, a new one gets one small ring */
    uint64_t memory;       /* for one tenant's names and requests */
};

/* Makes the rings of the first tenant to come. It may run while the programs load. */
int shares_prepare(const struct share_sizes *sizes, struct failure *failure);

/* Returns the share's number, or a negative errno. */
int shares_acquire(uint64_t tenant, struct failure *failure);
void shares_release(unsigned share);
/* What capture holds for it, beside its rings. */
uint64_t shares_memory(unsigned share);
/* A name_finder. */
bool shares_find_name(unsigned share, uint64_t id, uint32_t recording, struct naming *naming,
                      char fstype[FSTYPE_MAX]);

/*
 * Each of these first has the shards read all that the recording's processes have done so far. It
 * waits for no other shard.
 */
void shares_catch_up(uint32_t recording);
/* And has delivered what waited for a stack, which takes a few seconds at worst. */
void shares_await_events(uint32_t recording);
/* One shard after another, so that visitors need no lock. */
void shares_visit_recording(uint32_t recording, member_visitor *visit, void *argument);
/* Returns whether the process was in the recording. */
bool shares_visit_member(uint32_t process, uint32_t recording, member_visitor *visit,
                         void *argument);
void shares_end_member(uint32_t process, uint32_t recording);
void shares_end_recording(uint32_t recording);

/* Returns once every shard on the node has answered. */
void shares_check_alive(void);
/* For when a recording has been published that needs them more often. It waits for none. */
void shares_wake(void);
