/* The waits that have not ended when a recording stops. */
#pragma once

#include "bpf/waits.h"
#include "daemon/recording/member.h"
#include "live_stacks.h"

/* What only a process's memory tells of one sleeping thread. */
struct sleeper {
    uint64_t daemon_tid;
    UT_hash_handle hh;
    uint32_t process;
    uint64_t switches;
    struct live_thread live;
    struct wait_site site;
    char path[];
};

/* A recording's, with their stacks if `live` is not NULL. This can block for ever. */
struct sleeper *sleepers_list(const struct recording *recording, struct live_stacks *live);
void sleepers_free(struct sleeper **sleepers);

/* A member_visitor: writes its threads' waits as unfinished. An errand that ends it must follow. */
void waits_conclude(struct member *member, void *sleepers);
/* The same into a preview, after which the recording goes on. */
void waits_preview(struct member *stand_in, struct sleeper *sleepers);
