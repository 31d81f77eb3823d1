#include "mounts.h"

#include "lib/base/proc.h"

#include <limits.h>
#include <mntent.h>
#include <sys/param.h>

#define TABLES_KEPT 8 /* by a shard */
#define ENTRIES_MAX 4096
#define LINKS_MAX 16
#define FRESH_NS NS_PER_SECOND
#define EARLY_READINGS \
    16 /* a new namespace is still being set up, by the programs that run in it */
#define READING_PART 1000 /* of a shard's time, at most */

struct mount {
    char *path;
    size_t length, order;
    char fstype[FSTYPE_MAX];
};

/* All that is beneath `from` has been found beneath `to`. */
struct link {
    char *from, *to;
};

/* The mounts of one namespace, as seen from one root. */
struct mount_table {
    struct mount_table *prev, *next;
    uint64_t key;
    uint64_t stale_ns;
    uint32_t recording; /* the newest that has had it read */
    unsigned readings;
    size_t count;
    struct mount *mounts; /* the longest first */
    unsigned links_made;
    struct link links[LINKS_MAX];
};

static void free_mounts(struct mount_table *table)
{
    while (table->count)
        free(table->mounts[--table->count].path);
    free(table->mounts);
    table->mounts = NULL;
}

static void set_link(struct link *link, char *from, char *to)
{
    free(link->from);
    free(link->to);
    *link = (struct link){from, to};
}

static void remove_table(struct mount_table **tables, struct mount_table *table)
{
    DL_DELETE(*tables, table);
    free_mounts(table);
    for (int i = 0; i < LINKS_MAX; i++)
        set_link(&table->links[i], NULL, NULL);
    free(table);
}

void mounts_free(struct share *share)
{
    for (int shard = 0; shard < SHARE_SHARDS; shard++)
        while (share->mount_tables[shard])
            remove_table(&share->mount_tables[shard], share->mount_tables[shard]);
}

/* Of two mounts on one folder, the later covers the earlier. */
static int longer_first(const void *left, const void *right)
{
    const struct mount *a = left, *b = right;

    if (a->length != b->length)
        return a->length > b->length ? -1 : 1;
    return a->order > b->order ? -1 : 1;
}

static void read_mounts(struct mount_table *table, int proc)
{
    AUTO_FCLOSE FILE *list = proc_fopen(proc, "mounts");
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    char line[3 * PATH_MAX];
    struct mntent entry;

    if (!list)
        return;
    table->readings++;
    free_mounts(table);
    while (table->count < ENTRIES_MAX && getmntent_r(list, &entry, line, sizeof(line))) {
        table->mounts = must(reallocarray(table->mounts, table->count + 1, sizeof(struct mount)));
        struct mount *mount = &table->mounts[table->count];

        *mount =
            (struct mount){copy_string(entry.mnt_dir), strlen(entry.mnt_dir), table->count++, ""};
        memcpy(mount->fstype, entry.mnt_type, MIN(strcspn(entry.mnt_type, "."), FSTYPE_MAX - 1));
    }
    if (table->count)
        qsort(table->mounts, table->count, sizeof(struct mount), longer_first);
    table->stale_ns =
        now_ns() + MAX(FRESH_NS, (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * READING_PART);
}

/* 0 if it has ended. */
static uint64_t key_of(int proc)
{
    char text[PATH_MAX + 32];
    ssize_t length = proc < 0 ? -1 : proc_read_link(proc, "ns/mnt", text, 32);
    uint64_t key = 1;

    if (length <= 0 || proc_read_link(proc, "root", text + length, PATH_MAX) <= 0)
        return 0;
    for (const char *at = text; *at; at++)
        key = key * 131 + *at;
    return key | 1;
}

/* A short process has ended before its calls are read. Its nearest ancestor then stands in. */
static int open_kin(const struct process_entry *entry, uint32_t recording, uint64_t *key)
{
    for (int step = 0; entry && step < 8; step++) {
        AUTO_CLOSE int proc = LOAD(entry->fate) ? -1 : kernel_open_process(entry, recording);

        if ((*key = key_of(proc)))
            return take_fd(&proc);
        entry = entry->parent ? kernel_process(entry->parent) : NULL;
    }
    return -1;
}

static struct mount_table *with_key(struct mount_table *tables, uint64_t key)
{
    struct mount_table *table;

    DL_SEARCH_SCALAR(tables, table, key, key);
    return table;
}

static struct mount_table *bring_forward(struct mount_table **tables, uint64_t key)
{
    struct mount_table *table = with_key(*tables, key), *other;
    int count;

    if (table)
        DL_DELETE(*tables, table);
    DL_COUNT(*tables, other, count);
    if (count == TABLES_KEPT)
        remove_table(tables, (*tables)->prev);
    table = table ?: NEW(struct mount_table);
    table->key = key;
    DL_PREPEND(*tables, table);
    return table;
}

static bool is_fresh(const struct mount_table *table, uint32_t recording)
{
    return table && clock_ns(CLOCK_MONOTONIC_COARSE) < table->stale_ns &&
           recording <= table->recording;
}

static struct mount_table *table_of(struct process *process, uint32_t recording)
{
    const struct process_entry *entry = process->entry;
    struct mount_table **tables = &process->share->mount_tables[entry->shard % SHARE_SHARDS];
    struct mount_table *table = with_key(*tables, process->mounts_key);
    uint64_t key = 0;

    if (is_fresh(table, recording) && process->mounts_exec_id == LOAD(entry->exec_id))
        return table;
    process->mounts_exec_id = LOAD(entry->exec_id);
    AUTO_CLOSE int proc = open_kin(entry, recording, &key);

    if (proc < 0 && table && recording <= table->recording)
        return table;
    if (proc < 0)
        key = key_of(proc = proc_open(getpid()));
    table = bring_forward(tables, process->mounts_key = key);
    if (!is_fresh(table, recording) || table->readings < EARLY_READINGS)
        read_mounts(table, proc);
    table->recording = MAX(table->recording, recording);
    return table;
}

static const struct mount *mount_of(const struct mount_table *table, const char *path,
                                    size_t length)
{
    for (const struct mount *mount = table->mounts; mount < table->mounts + table->count; mount++)
        if (mount->length <= length &&
            (mount->length == 1 || mount->length == length || path[mount->length] == '/') &&
            memcmp(path, mount->path, mount->length) == 0)
            return mount;
    return NULL;
}

static void follow_link(const struct mount_table *table, struct path *path)
{
    const struct link *best = NULL;

    for (const struct link *link = table->links; link < table->links + LINKS_MAX; link++)
        if (link->from && path_is_within(path->text, link->from) &&
            (!best || strlen(link->from) > strlen(best->from)))
            best = link;
    if (!best)
        return;
    AUTO_FREE char *followed = format_string("%s%s", best->to, path->text + strlen(best->from));

    path_set(path, followed);
}

size_t mounts_find(struct process *process, uint32_t recording, struct path *path,
                   const char **fstype)
{
    const struct mount_table *table = table_of(process, recording);

    follow_link(table, path);
    const struct mount *mount = mount_of(table, path->text, path->length);

    *fstype = mount ? mount->fstype : "";
    return mount ? mount->length : 0;
}

/* Of the deepest folder that holds both. */
static size_t common_length(const char *a, const char *b)
{
    size_t common = 0;

    for (size_t i = 1; a[i - 1] && a[i - 1] == b[i - 1]; i++)
        if ((!a[i] || a[i] == '/') && (!b[i] || b[i] == '/'))
            common = i;
    return common;
}

/*
 * One file does not tell which part of its path is the symlink. Two folders that lead alike show
 * that it is no deeper than the one that holds both, which cannot be a mount point.
 */
static bool widen(const struct mount_table *table, struct link *link, const struct link *seen)
{
    size_t common = common_length(link->from, seen->from);
    const struct mount *mount = mount_of(table, seen->from, strlen(seen->from));

    if (!mount || common <= mount->length || !ends_with(link->to, link->from + common) ||
        !ends_with(seen->to, seen->from + common))
        return false;
    size_t length = strlen(link->to) - strlen(link->from + common);

    if (!length || length != strlen(seen->to) - strlen(seen->from + common) ||
        memcmp(link->to, seen->to, length) != 0)
        return false;
    link->from[common] = link->to[length] = '\0';
    return true;
}

void mounts_learn(struct process *process, uint32_t recording, const struct file_name *name)
{
    const char *own = strrchr(name->path, '/'), *real = strrchr(name->kernel_path, '/');

    if (!own || !real || own == name->path || real == name->kernel_path || !equals(own, real))
        return;
    struct mount_table *table = table_of(process, recording);
    const struct mount *mount = mount_of(table, name->path, strlen(name->path));

    /* A mount point is no symlink, so there the file itself is one. */
    if (!mount || mount->length == (size_t)(own - name->path) ||
        mount == mount_of(table, name->kernel_path, strlen(name->kernel_path)))
        return;
    struct link seen = {must(strndup(name->path, own - name->path)),
                        must(strndup(name->kernel_path, real - name->kernel_path))};

    for (struct link *link = table->links; link < table->links + LINKS_MAX; link++) {
        if (link->from && widen(table, link, &seen)) {
            set_link(&seen, NULL, NULL);
            return;
        }
    }
    set_link(&table->links[table->links_made++ % LINKS_MAX], seen.from, seen.to);
}
