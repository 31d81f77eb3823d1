#include "config.h"

#include "daemon/kernel/programs.h"
#include "lib/base/values.h"
#include "lib/base/yaml_file.h"

#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>
#include <sys/un.h>

#define RING_SIZE_MIN (64 << 10)
#define RING_SIZE_MAX (1 << 30)
#define CPUS_PER_SHARD 8               /* docs/performance.md derives this, and the ring's size */
#define MEMORY_BESIDE_RINGS (64 << 20) /* the mapped tables, and the least that is useful */
#define SITE_FOLDER_MAX 1024
#define SITE_MOUNTS_MAX 32
#define SITE_WAIT_MAX_NS (20 * NS_PER_SECOND)

struct config config = {
    .ring_size = 32 << 20,
    .limits = {.recordings = 256, .processes = 8192, .connections = 1024, .memory = 2ull << 30},
    .metrics_interval_ns = 5 * NS_PER_SECOND,
    .metrics_linger_ns = 30 * NS_PER_SECOND,
    .site = {.keep_ns = NS_PER_SECOND * 3600 * 24 * 30,
             .interval_ns = 300 * NS_PER_SECOND,
             .wait_ns = 250 * NS_PER_MS},
};

static int set_path(char *text, void *place)
{
    free(*(char **)place);
    *(char **)place = copy_string(text);
    return 0;
}

static int set_socket(char *text, void *place)
{
    if (strlen(text) >= sizeof(((struct sockaddr_un *)NULL)->sun_path))
        return -EINVAL;
    return set_path(text, place);
}

static int set_variant(char *text, void *place)
{
    const char **variant = place;

    *variant = programs_variant_named(text);
    return *variant || !strcasecmp(text, "auto") ? 0 : -EINVAL;
}

static int set_switch(char *text, void *place)
{
    return parse_bool(text, place);
}

static int set_size(char *text, void *place)
{
    return parse_size(text, place);
}

static int set_duration(char *text, void *place)
{
    return parse_duration(text, place);
}

static int set_metrics_interval(char *text, void *place)
{
    uint64_t *ns = place;

    return parse_duration(text, ns) || *ns < 100 * NS_PER_MS || *ns > 10 * NS_PER_SECOND ? -EINVAL
                                                                                         : 0;
}

static int set_count(char *text, void *place)
{
    return parse_count(text, place) ?: *(uint64_t *)place ? 0 : -EINVAL;
}

static int set_shards(char *text, void *place)
{
    return set_count(text, place) ?: *(uint64_t *)place <= SHARE_SHARDS ? 0 : -EINVAL;
}

static int set_ring_size(char *text, void *place)
{
    uint64_t size, rounded = RING_SIZE_MIN;

    if (parse_size(text, &size) || size < 4096 || size > RING_SIZE_MAX)
        return -EINVAL;
    while (rounded < size) /* the kernel wants a power of two */
        rounded *= 2;
    *(uint64_t *)place = rounded;
    return 0;
}

static int add_cpus(char *text, void *place)
{
    for (char *range; (range = strsep(&text, ","));) {
        char *from = strsep(&range, "-");
        uint64_t first, last;

        if (parse_count(from, &first) || parse_count(range ?: from, &last) || first > last ||
            last >= CPU_SETS * CPU_SETSIZE)
            return -EINVAL;
        while (first <= last)
            CPU_SET_S(first++, sizeof(config.cpus), (cpu_set_t *)place);
    }
    return 0;
}

static int add_ids(char *text, struct id_list *list, bool groups)
{
    for (char *name; (name = strsep(&text, ", "));) {
        struct passwd *user = *name && !groups ? getpwnam(name) : NULL;
        struct group *group = *name && groups ? getgrnam(name) : NULL;
        uint64_t id = user ? user->pw_uid : group ? group->gr_gid : 0;

        if (!*name)
            continue;
        if (list->count == ALLOWED_MAX ||
            (!user && !group && (parse_count(name, &id) || id >= UINT32_MAX)))
            return -EINVAL;
        list->ids[list->count++] = id;
    }
    return 0;
}

static int add_users(char *text, void *place)
{
    return add_ids(text, place, false);
}

static int add_groups(char *text, void *place)
{
    return add_ids(text, place, true);
}

static int set_site_folder(char *text, void *place)
{
    size_t length = strlen(text);

    while (length && text[length - 1] == '/')
        text[--length] = '\0';
    if (text[0] != '/' || length > SITE_FOLDER_MAX)
        return -EINVAL;
    *(char **)place = copy_string(text);
    return 0;
}

/* A bare number would be seconds, where days were surely meant. */
static int set_site_keep(char *text, void *place)
{
    uint64_t *ns = place;

    if (!strcasecmp(text, "forever")) {
        *ns = 0;
        return 0;
    }
    return parse_count(text, ns) == 0 || parse_duration(text, ns) || *ns < 3600 * NS_PER_SECOND
               ? -EINVAL
               : 0;
}

static int set_site_interval(char *text, void *place)
{
    uint64_t *ns = place;

    return parse_duration(text, ns) || *ns < NS_PER_SECOND || *ns > 1800 * NS_PER_SECOND ? -EINVAL
                                                                                         : 0;
}

static int set_site_wait(char *text, void *place)
{
    return parse_duration(text, place) ?: *(uint64_t *)place <= SITE_WAIT_MAX_NS ? 0 : -EINVAL;
}

static int add_partitions(char *text, void *place)
{
    for (char *name; (name = strsep(&text, ", "));)
        if (*name)
            dft_message_add(place, "item", name);
    return 0;
}

/* What a recording would refuse is refused now, and not for each job. */
static int add_mounts(char *text, void *place)
{
    unsigned count = 0;

    for (char *name; (name = strsep(&text, ","));) {
        if (*(name = trim(name)) != '/' && strchr(name, '/'))
            return -EINVAL;
        /* Two with no comma between them would match nothing, and /home would be recorded. */
        if (strstr(name, *name == '/' ? " /" : " "))
            return -EINVAL;
        if (*name)
            dft_message_add(place, "item", name);
    }
    dft_message_foreach (name, place, "item")
        count++;
    return count <= SITE_MOUNTS_MAX ? 0 : -EINVAL;
}

static const struct {
    const char *key;
    const char *variable;
    int (*set)(char *text, void *place);
    void *place;
    const char *expected;
} keys[] = {
    {"socket", "DFTRACER_SOCKET", set_socket, &config.socket, "a path of at most 107 bytes"},
    {"variant", "DFTRACER_BPF_VARIANT", set_variant, &config.variant,
     "auto, modern, portable or preemptible"},
    {"ring_size", "DFTRACER_RING_SIZE", set_ring_size, &config.ring_size,
     "a size from 4K to 1G, such as 32M"},
    {"shards", NULL, set_shards, &config.shards, "a number from 1 to 64"},
    {"cpus", NULL, add_cpus, config.cpus, "CPU numbers and ranges, such as 0-3,8"},
    {"memory_max", NULL, set_size, &config.memory_max, "a size, such as 2G"},
    {"probe_user_mounts", NULL, set_switch, &config.probe_user_mounts, "true or false"},
    {"allow.users", NULL, add_users, &config.allowed_users, "up to 256 known user names or uids"},
    {"allow.groups", NULL, add_groups, &config.allowed_groups,
     "up to 256 known group names or gids"},
    {"limits.recordings", NULL, set_count, &config.limits.recordings, "a number above 0"},
    {"limits.processes", NULL, set_count, &config.limits.processes, "a number above 0"},
    {"limits.connections", NULL, set_count, &config.limits.connections, "a number above 0"},
    {"limits.memory", NULL, set_size, &config.limits.memory, "a size, such as 2G"},
    {"limits.duration", NULL, set_duration, &config.limits.duration_ns,
     "a time, such as 90s, 12h or 7d"},
    {"limits.trace_bytes", NULL, set_size, &config.limits.trace_bytes, "a size, such as 50G"},
    {"metrics.file", NULL, set_path, &config.metrics_file, "the path of a .prom file"},
    {"metrics.interval", NULL, set_metrics_interval, &config.metrics_interval_ns,
     "a time from 100ms to 10s"},
    {"metrics.linger", NULL, set_duration, &config.metrics_linger_ns, "a time, such as 2m"},
    {"site.folder", NULL, set_site_folder, &config.site.folder,
     "a folder's full path, such as /var/log/dftracer"},
    {"site.keep", NULL, set_site_keep, &config.site.keep_ns,
     "a time of 1h or more, such as 30d, or forever"},
    {"site.interval", NULL, set_site_interval, &config.site.interval_ns, "a time from 1s to 30m"},
    {"site.opt_out", NULL, set_switch, &config.site.opt_out, "true or false"},
    {"site.wait", NULL, set_site_wait, &config.site.wait_ns, "a time from 0 to 20s, such as 250ms"},
    {"site.take.partitions", NULL, add_partitions, &config.site.take.partitions, "their names"},
    {"site.take.users", NULL, add_users, &config.site.take.users,
     "up to 256 known user names or uids"},
    {"site.take.mounts", NULL, add_mounts, &config.site.take.mounts,
     "up to 32 mount points or types, such as [/scratch, lustre]"},
    {"site.leave.partitions", NULL, add_partitions, &config.site.leave.partitions, "their names"},
    {"site.leave.users", NULL, add_users, &config.site.leave.users,
     "up to 256 known user names or uids"},
    {"site.leave.mounts", NULL, add_mounts, &config.site.leave.mounts,
     "up to 32 mount points or types, such as [/home, tmpfs]"},
};

int config_set(const char *key, const char *value, const char *origin, struct failure *failure)
{
    AUTO_FREE char *copy = copy_string(value);

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (!equals(key, keys[i].key))
            continue;
        /* An empty `allow` reads as nobody, and would mean everybody. */
        if (!copy[strspn(copy, ", \t")])
            return fail(failure, EINVAL, "%s is empty; leave it out, or use %s", origin,
                        keys[i].expected);
        if (keys[i].set(trim(copy), keys[i].place))
            return fail(failure, EINVAL, "%s is \"%s\"; use %s", origin, value, keys[i].expected);
        return 0;
    }
    /* An error, since a mistyped `allow` would let everyone in. */
    return fail(failure, EINVAL, "%s is not a setting; see dftracerd.yaml(5)", origin);
}

static int set_from_yaml(void *context, const char *key, const char *value, const char *place,
                         struct failure *failure)
{
    AUTO_FREE char *origin = format_string("%s: %s", place, key);
    struct dft_message *given = context;
    bool is_list = equals(key, "cpus") || starts_with(key, "allow.") ||
                   starts_with(key, "site.take.") || starts_with(key, "site.leave.");

    if (dft_message_get(given, key) && !is_list)
        return fail(failure, EINVAL, "%s has more than one value; keep one", origin);
    dft_message_add(given, key, "");
    return config_set(key, value, origin, failure);
}

int config_read_file(const char *path, struct failure *failure)
{
    AUTO_MESSAGE struct dft_message given = {};

    return yaml_file_read(path, set_from_yaml, &given, failure);
}

int config_read_environment(struct failure *failure)
{
    int result = 0;

    for (size_t i = 0; i < ARRAY_SIZE(keys) && !result; i++) {
        const char *value = keys[i].variable ? getenv(keys[i].variable) : NULL;

        if (value && *value)
            result = config_set(keys[i].key, value, keys[i].variable, failure);
    }
    return result;
}

int config_finish(struct failure *failure)
{
    if (CPU_COUNT_S(sizeof(config.cpus), config.cpus) &&
        sched_setaffinity(0, sizeof(config.cpus), config.cpus))
        return fail(failure, EINVAL,
                    "cannot run on the CPUs that `cpus` names: %m; name ones that are online");
    if (!config.shards) {
        uint64_t shards = (sysconf(_SC_NPROCESSORS_ONLN) + CPUS_PER_SHARD - 1) / CPUS_PER_SHARD;

        config.shards = shards < SHARE_SHARDS ? shards : SHARE_SHARDS;
    }
    uint64_t least = config.shards * config.ring_size + MEMORY_BESIDE_RINGS;

    if (config.memory_max && config.memory_max < least)
        return fail(failure, EINVAL,
                    "memory_max is below the %lu MiB that the rings and tables need; "
                    "raise it, or lower ring_size or shards",
                    least >> 20);
    return 0;
}

static bool lists(const struct id_list *list, uint32_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->ids[i] == id)
            return true;
    return false;
}

bool config_allows(const struct credentials *user)
{
    bool allowed =
        user->privileged || (!config.allowed_users.count && !config.allowed_groups.count) ||
        lists(&config.allowed_users, user->uid) || lists(&config.allowed_groups, user->gid);

    for (size_t i = 0; i < user->group_count && !allowed; i++)
        allowed = lists(&config.allowed_groups, user->groups[i]);
    return allowed;
}

static bool matches(const struct dft_message *patterns, const char *name)
{
    dft_message_foreach (pattern, patterns, "item")
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

bool config_site_takes(uid_t uid, const char *partition)
{
    const struct site *site = &config.site;

    if ((site->take.users.count && !lists(&site->take.users, uid)) ||
        lists(&site->leave.users, uid))
        return false;
    return !*partition ||
           ((!site->take.partitions.length || matches(&site->take.partitions, partition)) &&
            !matches(&site->leave.partitions, partition));
}
