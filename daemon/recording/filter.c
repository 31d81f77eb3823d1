#include "filter.h"

#include "daemon/output/ledger.h"
#include "lib/base/path.h"

/* /usr is not here whole: some sites keep their workspaces in it. */
static const char *const system_folders[] = {
    "/proc",
    "/sys",
    "/dev",
    "/etc",
    "/run",
    "/boot",
    "/selinux",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/var/run",
    "/var/cache/ldconfig",
    "/var/lib/sss",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/include",
    "/usr/share",
    "/usr/tce",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/local/lib",
    "/usr/local/lib64",
    "/usr/local/libexec",
    "/usr/local/include",
    "/usr/local/share",
    "/usr/local/etc",
};
static const char *const data_in_system_folders[] = {"/dev/shm", "/run/shm", "/run/media"};
static const char *const system_fstypes[] = {"proc",   "sysfs",   "cgroup", "cgroup2",
                                             "devpts", "debugfs", "tracefs"};
static const char *const program_folders[] = {"/site-packages", "/dist-packages", "/__pycache__",
                                              "/glibc-hwcaps", "/lib/dftracer"};
static const char *const versioned_names[] = {"/lib/python", "/lib64/python", "/bin/python"};
static const char *const program_endings[] = {".py",         ".pyc", ".so",
                                              "/pyvenv.cfg", ".pfw", ".pfw.gz"};

#define ANY(list, test)                                                                  \
    ({                                                                                   \
        bool found = false;                                                              \
        _Pragma("GCC unroll 32") for (size_t i = 0; i < ARRAY_SIZE(list) && !found; i++) \
        {                                                                                \
            const char *item = (list)[i];                                                \
            found = (test);                                                              \
        }                                                                                \
        found;                                                                           \
    })

/* Whether `name` is here, and then only `version` characters until the component ends. */
__attribute__((always_inline)) static inline bool is_part(const char *at, const char *name,
                                                          const char *version)
{
    if (at[1] != name[1] || !starts_with(at, name))
        return false;
    const char *end = at + strlen(name);

    end += strspn(end, version);
    return !*end || *end == '/' || equals(end, "zip");
}

static bool is_system_file(const char *path, const char *fstype)
{
    return (fstype && ANY(system_fstypes, *fstype == *item && equals(fstype, item))) ||
           (ANY(system_folders, path[0] && path[1] == item[1] && path_is_within(path, item)) &&
            !ANY(data_in_system_folders, path_is_within(path, item)));
}

/* In one pass, since each new file's path comes this way. */
static bool is_program_file(const char *path)
{
    for (const char *at = path; *at; at++) {
        if (*at == '/' && (ANY(program_folders, is_part(at, item, "")) ||
                           ANY(versioned_names, is_part(at, item, "0123456789.t"))))
            return true;
        if ((*at == '/' || *at == '.') &&
            (ANY(program_endings, at[1] == item[1] && equals(at, item)) ||
             is_part(at, ".so.", "0123456789.")))
            return true;
    }
    return false;
}

static bool has_dir(const struct filter *filter, const char *given)
{
    for (size_t i = 0; i < filter->count; i++)
        if (equals(filter->dirs[i].spellings[0], given))
            return true;
    return false;
}

void filter_add(struct filter *filter, const struct dft_message *settings, bool first)
{
    dft_message_foreach (given, settings, "data_dir") {
        const char *next_dir = dft_message_next(settings, "data_dir", given), *spelling = given;

        if (has_dir(filter, given) || filter->count == DATA_DIRS_MAX)
            continue;
        for (int i = 0; i < SPELLINGS_MAX && spelling && (!next_dir || spelling < next_dir); i++) {
            filter->dirs[filter->count].spellings[i] = copy_string(spelling);
            spelling = dft_message_next(settings, "spelling", spelling);
        }
        STORE(filter->count, filter->count + 1);
    }
    if (dft_message_get(settings, "all"))
        STORE(filter->all, true);
    if (dft_message_get(settings, "data_exists"))
        STORE(filter->data_existed, true);
    if (first)
        STORE(filter->all_but_system, !filter->count);
    INCREASE(filter->generation, 1);
}

void filter_destroy(struct filter *filter)
{
    for (size_t i = 0; i < filter->count; i++)
        for (int j = 0; j < SPELLINGS_MAX; j++)
            free(filter->dirs[i].spellings[j]);
}

/* What follows the data dir in `path`, or NULL if it lies elsewhere. */
static const char *below(const struct data_dir *dir, const char *path)
{
    for (int i = 0; path && i < SPELLINGS_MAX && dir->spellings[i]; i++)
        if (path_is_within(path, dir->spellings[i]))
            return path + strlen(dir->spellings[i]);
    return NULL;
}

bool filter_passes(struct filter *filter, const char *path, const char *kernel_path,
                   const char *fstype)
{
    /* A path that lost its head may be anywhere. */
    bool passes = LOAD(filter->all) || starts_with(path, PATH_CUT);

    for (size_t i = 0, count = LOAD(filter->count); i < count; i++) {
        struct data_dir *dir = &filter->dirs[i];
        bool matched = LOAD(dir->matched);

        if ((!passes || !matched) && (below(dir, path) || below(dir, kernel_path))) {
            passes = true;
            if (!matched)
                STORE(dir->matched, true);
        }
    }
    return passes ||
           (LOAD(filter->all_but_system) && !is_system_file(kernel_path ?: path, fstype) &&
            (filter->takes_programs || !is_program_file(kernel_path ?: path)));
}

bool filter_has_dirs(const struct filter *filter)
{
    return LOAD(filter->count);
}

bool filter_equates(const struct filter *filter, const char *path, const char *kernel_path)
{
    for (size_t i = 0, count = LOAD(filter->count); i < count; i++) {
        const char *rest = below(&filter->dirs[i], path);

        if (rest && equals(below(&filter->dirs[i], kernel_path), rest))
            return true;
    }
    return equals(path, kernel_path);
}

const char *filter_misspelt_dir(const struct filter *filter)
{
    size_t count = LOAD(filter->count);

    if (!count || LOAD(filter->all) || LOAD(filter->all_but_system) || LOAD(filter->data_existed))
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (LOAD(filter->dirs[i].matched))
            return NULL;
    return filter->dirs[0].spellings[0];
}

json_t *filter_unmatched(const struct filter *filter)
{
    json_t *unmatched = json_array();

    for (size_t i = 0, count = LOAD(filter->count); i < count; i++)
        if (!LOAD(filter->dirs[i].matched))
            json_array_append_new(unmatched, json_name(filter->dirs[i].spellings[0]));
    return unmatched;
}
