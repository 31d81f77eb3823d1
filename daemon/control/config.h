/* The daemon's own settings; docs/admin.md explains them. */
#pragma once

#include "lib/base/credentials.h"
#include "lib/base/failure.h"

#include <sched.h>

#define DEFAULT_CONFIG_PATH "/etc/dftracer/dftracerd.yaml"
#define ALLOWED_MAX 256
#define CPU_SETS (8192 / CPU_SETSIZE)

struct id_list {
    size_t count;
    uint32_t ids[ALLOWED_MAX];
};

/* For each user but root. A duration or a size of traces that is 0 is no limit. */
struct limits {
    uint64_t recordings, processes, connections, memory, duration_ns, trace_bytes;
};

/* A job must be in `take`, if that has any, and must not be in `leave`. */
struct site {
    char *folder; /* NULL: jobs are not recorded unasked */
    uint64_t keep_ns, interval_ns, wait_ns;
    bool opt_out;
    struct {
        struct dft_message partitions, mounts; /* each an `item` */
        struct id_list users;
    } take, leave;
};

struct config {
    char *socket;
    const char *variant; /* NULL: the first that loads */
    uint64_t ring_size, shards, memory_max;
    bool probe_user_mounts;
    cpu_set_t cpus[CPU_SETS];                     /* empty: any */
    struct id_list allowed_users, allowed_groups; /* both empty: everyone */
    struct limits limits;
    char *metrics_file; /* or NULL */
    uint64_t metrics_interval_ns, metrics_linger_ns;
    struct site site;
};

extern struct config config;

/* Each overrides those before it. */
int config_read_file(const char *path, struct failure *failure);
int config_read_environment(struct failure *failure);
int config_set(const char *key, const char *value, const char *origin, struct failure *failure);
/* Fills in what depends on the machine, and checks that the whole makes sense. */
int config_finish(struct failure *failure);

bool config_allows(const struct credentials *user);
/* By the site's lists. An empty `partition` is one that is not known, which is taken. */
bool config_site_takes(uid_t uid, const char *partition);
