/*
 * What capture holds for one tenant. No shard, ring, name or byte of it serves another, so each
 * user pays for their own load.
 */
#pragma once

#include "daemon/kernel/ring.h"
#include "files.h"

#include <sys/types.h>

struct share {
    unsigned number;
    uint64_t tenant; /* a uid, or from 2^32 on a cgroup whose user is yet to come */
    unsigned shard_count;
    struct ring rings[SHARE_SHARDS];
    struct allowance memory;
    uint64_t waiting_requests;
    struct files files;
    struct mount_table *mount_tables[SHARE_SHARDS];
    /* Each shard has read every record that was made before its time. */
    struct {
        uint64_t reached_ns;
    } __attribute__((aligned(64))) progress[SHARE_SHARDS];
};

#define NO_SHARD SHARE_SHARDS

/* The least progress of its shards, perhaps leaving one out. */
static inline uint64_t share_progress(const struct share *share, unsigned except)
{
    uint64_t least = UINT64_MAX;

    for (unsigned i = 0; i < share->shard_count; i++)
        if (i != except && LOAD(share->progress[i].reached_ns) < least)
            least = LOAD(share->progress[i].reached_ns);
    return least;
}
