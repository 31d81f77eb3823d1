/*
 * A summary's folders. Each call counts in exactly one row. When the table is full, the quiet rows
 * move up into their parents, so a data set of a thousand folders ends up as one.
 */
#include "state.h"

#include <sys/param.h>

/* A mount point gets a row even past this. */
#define ROWS_MAX (FOLDERS_MAX - MOUNTS_MAX)
#define ROWS_KEPT (ROWS_MAX * 2 / 3)
/* A job that visits folders without end may have the table pruned this often, after a burst. */
#define PRUNING_GAP_NS NS_PER_SECOND
#define PRUNING_BURST 64

static uint64_t key_of(unsigned mount, const char *path, size_t length)
{
    return hash_text(path, length) + mount;
}

static struct folder_row *look_up(struct summary *summary, unsigned mount, const char *path,
                                  size_t length)
{
    struct folder_row *folder;

    TABLE_FIND(summary->folders, key_of(mount, path, length), folder);
    return folder;
}

/* The nearest row above, or NULL. */
static struct folder_row *look_above(struct summary *summary, unsigned mount, const char *path,
                                     size_t length, bool with_subfolders)
{
    size_t top = summary->mounts[mount].length;

    while (length > top) {
        length = name_parent_length(path, length, top);
        struct folder_row *folder = look_up(summary, mount, path, length);

        if (folder && (folder->has_subfolders || !with_subfolders))
            return folder;
    }
    return NULL;
}

static struct folder_row *find_or_add(struct summary *summary, unsigned mount, const char *path,
                                      size_t length)
{
    struct folder_row *folder = look_up(summary, mount, path, length);

    if (folder)
        return folder;
    folder = NEW(struct folder_row);
    folder->key = key_of(mount, path, length);
    folder->mount = mount;
    folder->is_partial = look_above(summary, mount, path, length, true);
    folder->length = length;
    memcpy(folder->path, path, length);
    TABLE_ADD(summary->folders, key, folder);
    return folder;
}

struct profile *folder_profile(struct folder_row *folder, enum call_class op)
{
    return folder->profiles[op] ?: (folder->profiles[op] = NEW(struct profile));
}

static void add_array(uint64_t *total, const uint64_t *more, size_t count)
{
    for (size_t i = 0; i < count; i++)
        total[i] += more[i];
}

void profile_add(struct profile *total, const struct profile *more)
{
    call_counts_add(&total->counts, &more->counts);
    total->async_ns += more->async_ns;
    total->most_ns = MAX(total->most_ns, more->most_ns);
    add_array(total->latencies, more->latencies, LATENCY_BUCKETS);
    add_array(total->sizes, more->sizes, SIZE_BUCKETS);
    add_array(total->calls_over_time, more->calls_over_time, INTERVALS);
    add_array(total->bytes_over_time, more->bytes_over_time, INTERVALS);
    add_array(total->ns_over_time, more->ns_over_time, INTERVALS);
}

static void remove_row(struct summary *summary, struct folder_row *folder)
{
    summary->last_folder = NULL;
    HASH_DEL(summary->folders, folder);
    for (int op = 0; op < CALL_CLASSES; op++)
        free(folder->profiles[op]);
    free(folder);
}

void folders_free(struct summary *summary)
{
    while (summary->folders)
        remove_row(summary, summary->folders);
}

static void move_up(struct summary *summary, struct folder_row *folder)
{
    size_t top = summary->mounts[folder->mount].length;
    struct folder_row *parent = find_or_add(summary, folder->mount, folder->path,
                                            name_parent_length(folder->path, folder->length, top));

    parent->has_subfolders = true;
    for (int op = 0; op < CALL_CLASSES; op++)
        if (folder->profiles[op])
            profile_add(folder_profile(parent, op), folder->profiles[op]);
    remove_row(summary, folder);
}

static int busier_first(const void *left, const void *right)
{
    const struct folder_row *a = *(struct folder_row *const *)left;
    const struct folder_row *b = *(struct folder_row *const *)right;

    return (a->weight < b->weight) - (a->weight > b->weight) ?: strcmp(a->path, b->path);
}

struct folder_row **folders_ranked(struct summary *summary)
{
    struct folder_row **ranked = must(calloc(HASH_COUNT(summary->folders) + 1, sizeof(*ranked)));
    size_t count = 0;

    for (struct folder_row *folder = summary->folders; folder; folder = folder->hh.next) {
        struct call_counts counts = {};

        for (int op = 0; op < CALL_CLASSES; op++)
            if (folder->profiles[op])
                call_counts_add(&counts, &folder->profiles[op]->counts);
        folder->weight = call_counts_weight(&counts, &summary->total);
        ranked[count++] = folder;
    }
    qsort(ranked, count, sizeof(*ranked), busier_first);
    return ranked;
}

/* 0 for a mount point. */
static unsigned depth_of(const struct summary *summary, const struct folder_row *folder)
{
    size_t top = summary->mounts[folder->mount].length;
    unsigned depth = 0;

    for (size_t length = folder->length; length > top; depth++)
        length = name_parent_length(folder->path, length, top);
    return depth;
}

/* Moves the deepest of the quiet rows up, so that siblings meet. False if there are few enough. */
static bool prune_one_level(struct summary *summary, size_t kept)
{
    AUTO_FREE struct folder_row **ranked = folders_ranked(summary);
    struct folder_row *deepest[FOLDERS_MAX];
    size_t seen = 0, count = 0;
    unsigned most = 0;

    for (size_t i = 0; ranked[i]; i++) {
        unsigned depth = depth_of(summary, ranked[i]);

        if (!depth || ++seen <= kept || depth < most)
            continue;
        count = depth > most ? 0 : count;
        most = depth;
        deepest[count++] = ranked[i];
    }
    for (size_t i = 0; i < count; i++)
        move_up(summary, deepest[i]);
    return count;
}

void folders_prune(struct summary *summary, size_t kept)
{
    summary->generation++;
    while (prune_one_level(summary, kept))
        ;
}

static bool make_room(struct summary *summary)
{
    uint64_t time_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    uint64_t spent_ns = MAX(summary->pruning_spent_ns, time_ns) + PRUNING_GAP_NS;

    if (spent_ns > time_ns + PRUNING_BURST * PRUNING_GAP_NS)
        return false;
    summary->pruning_spent_ns = spent_ns;
    folders_prune(summary, ROWS_KEPT);
    return true;
}

static struct folder_row *standing_in(struct folder_row *folder)
{
    folder->has_subfolders = true;
    return folder;
}

struct folder_row *folder_find(struct summary *summary, unsigned mount, const char *path,
                               size_t length, bool *is_settled)
{
    const struct mount_row *top = &summary->mounts[mount];
    struct folder_row *folder;

    *is_settled = true;
    if (!top->is_whole)
        return standing_in(find_or_add(summary, mount, top->path, top->length));
    if ((folder = summary->last_folder) && folder->mount == mount && folder->length == length &&
        !memcmp(folder->path, path, length))
        return folder;
    if ((folder = look_up(summary, mount, path, length)))
        return summary->last_folder = folder;
    size_t fitting = length;

    while (!name_fits(path, fitting))
        fitting = name_parent_length(path, fitting, top->length);
    if (HASH_COUNT(summary->folders) >= ROWS_MAX && fitting > top->length &&
        !look_up(summary, mount, path, fitting) && !make_room(summary)) {
        *is_settled = false;
        return standing_in(look_above(summary, mount, path, fitting, false)
                               ?: find_or_add(summary, mount, top->path, top->length));
    }
    folder = find_or_add(summary, mount, path, fitting);
    return fitting < length ? standing_in(folder) : folder;
}
