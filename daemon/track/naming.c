#include "naming.h"

#include "daemon/kernel/programs.h"
#include "progress.h"

#define ANNOUNCEMENT_WAIT_NS (500 * NS_PER_MS)

/*
 * A file opened by a process on another shard may not have been announced to us yet. Its record
 * was made before ours, so that shard cannot be waiting for us in turn.
 */
static bool find_open_file(struct process *process, uint64_t id, uint64_t record_ns,
                           struct file_name *name)
{
    int own_shard = process->entry->shard;
    uint64_t deadline_ns = 0;

    for (;;) {
        bool others_have_passed =
            kernel.shard_count == 1 || (deadline_ns && progress_of_all(own_shard) > record_ns);

        if (open_files_find(&process->recording->files, id, name))
            return true;
        if (others_have_passed || (deadline_ns && now_ns() > deadline_ns))
            return false;
        if (deadline_ns) {
            usleep(100);
            continue;
        }
        deadline_ns = now_ns() + ANNOUNCEMENT_WAIT_NS;
        for (unsigned shard = 0; shard < kernel.shard_count; shard++)
            progress_wake(shard);
    }
}

static const char *typed_text(const struct path_bytes *path, const char *bytes)
{
    return path->typed ? bytes + path->walked : "";
}

static bool leaves_at_once(const char *typed)
{
    while (starts_with(typed, "./"))
        typed += 1 + strspn(typed + 1, "/");
    return equals(typed, "..") || starts_with(typed, "../");
}

/* Whether `typed` stays below a data dir, if no ".." at its head leaves a symlink's target. */
static bool may_stay_in_data(struct filter *filter, struct path *folder, const char *typed)
{
    for (; leaves_at_once(typed); typed += strspn(typed, "/")) {
        path_follow(folder, "..");
        typed = strstr(typed, "..") + 2;
    }
    path_follow(folder, ".."); /* where a data dir itself leads is known */
    return filter_passes(filter, folder->text, NULL, NULL);
}

static bool follow(struct path *path, const struct path_bytes *how, const char *typed)
{
    return how->in_root ? path_follow_in_root(path, typed) : path_follow(path, typed);
}

/*
 * Builds the path that the program gave. Its folder keeps the name that it was opened or entered
 * by, unless it has since been renamed, or ".." leaves it, which does not undo a symlink.
 */
static void follow_typed(struct process *process, uint64_t folder_id, const struct path_bytes *path,
                         const char *bytes, uint64_t record_ns, struct file_name *name)
{
    struct filter *filter = &process->recording->filter;
    const char *typed = typed_text(path, bytes);
    struct file_name folder;

    path_from_components(&name->path, bytes, path->walked, path->truncated);
    name->kernel_path.length = name->mount_length = 0;
    name->fstype[0] = '\0';
    name->spelt_as_data = name->name_is_lost = false;
    /* The working directory goes by the kernel's path, as in getcwd, if that finds the data. */
    if ((*typed == '/' && !path->in_root) || folder_id == NOT_A_FILE ||
        (path->from_cwd && filter_passes(filter, name->path.text, NULL, NULL))) {
        /* The walk is all there is to know. */
    } else if (folder_id == UNANNOUNCED ||
               !find_open_file(process, folder_id, record_ns, &folder)) {
        name->name_is_lost = true;
        if (path->from_cwd) /* or every call would wait for it */
            __atomic_compare_exchange_n(&process->entry->cwd_id, &(__u64){folder_id}, UNANNOUNCED,
                                        false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    } else if (equals(folder.kernel_path.text, name->path.text) &&
               (path->in_root || !leaves_at_once(typed))) {
        name->name_is_lost = folder.name_is_lost;
        path_set(&name->kernel_path, name->path.text);
        follow(&name->kernel_path, path, typed);
        path_set(&name->path, folder.path.text);
    } else {
        name->name_is_lost =
            folder.name_is_lost || (!equals(folder.path.text, folder.kernel_path.text) &&
                                    may_stay_in_data(filter, &folder.path, typed));
    }
    name->doubtful = follow(&name->path, path, typed);
}

/* Paths that are only a handle on some other file. */
static bool is_magic_link(const char *path)
{
    return starts_with(path, "/proc/") || starts_with(path, "/dev/fd/") ||
           starts_with(path, "/dev/std");
}

/* Falls back to the kernel's path where the program's spelling would mislead. */
static void settle_opened_path(struct recording *recording, struct file_name *name)
{
    const char *path = name->path.text, *kernel_path = name->kernel_path.text;
    bool strays = name->doubtful && !filter_equates(&recording->filter, path, kernel_path);

    name->spelt_as_data =
        strays && filter_passes(&recording->filter, path, kernel_path, name->fstype);
    if (strays || (is_magic_link(path) && !equals(name->fstype, "proc")) ||
        (starts_with(path, PATH_CUT) && !starts_with(kernel_path, PATH_CUT)))
        path_set(&name->path, kernel_path);
}

static size_t mount_point_length(const struct path *path, uint32_t depth_in_mount)
{
    const char *end = path->text + path->length;

    while (end && depth_in_mount--)
        end = memrchr(path->text, '/', end - path->text);
    return !end || path->text[0] != '/' ? 0 : end - path->text ?: 1;
}

void naming_announce(struct process *process, const struct file_record *record)
{
    struct recording *recording = process->recording;
    const char *walked = (const char *)(record + 1);
    struct file_name name;

    if (record->opened.typed)
        follow_typed(process, record->directory_id, &record->opened, walked + record->kernel.walked,
                     record->time_ns, &name);
    path_from_components(&name.kernel_path, walked, record->kernel.walked,
                         record->kernel.truncated);
    if (!record->opened.typed) {
        path_set(&name.path, name.kernel_path.text);
        name.doubtful = false;
        name.name_is_lost = record->header.flags & EVENT_FILTER_UNCERTAIN;
    }
    name.mount_length = mount_point_length(&name.kernel_path, record->depth_in_mount);
    memcpy(name.fstype, record->fstype, FSTYPE_MAX);
    name.fstype[FSTYPE_MAX - 1] = '\0';
    settle_opened_path(recording, &name);
    if (record->replaces)
        open_files_close(&recording->files, record->replaces);
    open_files_add(&recording->files, record->id, record->address, &name);
}

void naming_set_opened_path(struct process *process, uint64_t id, uint64_t record_ns,
                            const char *path, bool doubtful, bool name_is_lost)
{
    struct file_name name;

    if (!find_open_file(process, id, record_ns, &name) ||
        (equals(path, name.path.text) && name.name_is_lost == name_is_lost))
        return;
    name.name_is_lost = name_is_lost;
    path_set(&name.path, path);
    name.doubtful = doubtful;
    settle_opened_path(process->recording, &name);
    open_files_rename(&process->recording->files, id, &name);
}

void naming_enter_folder(struct process *process, const struct target_record *cwd,
                         const char *bytes, const struct file_name *spelt)
{
    struct file_name name;

    path_from_components(&name.kernel_path, bytes, cwd->path.walked, cwd->path.truncated);
    path_set(&name.path, spelt && !spelt->doubtful ? spelt->path.text : name.kernel_path.text);
    name.mount_length = name.spelt_as_data = 0;
    name.name_is_lost = !spelt || spelt->name_is_lost ||
                        (spelt->doubtful &&
                         filter_passes(&process->recording->filter, spelt->path.text, NULL, NULL));
    memset(name.fstype, 0, FSTYPE_MAX);
    open_files_add(&process->recording->files, cwd->file_id, 0, &name);
}

enum verdict naming_judge(struct recording *recording, struct file_name *name)
{
    bool passes =
        name->spelt_as_data ||
        filter_passes(&recording->filter, name->path.text,
                      name->kernel_path.length ? name->kernel_path.text : NULL, name->fstype);

    name->kept_in_doubt = !passes && name->name_is_lost && filter_has_dirs(&recording->filter);
    return passes || name->kept_in_doubt ? VERDICT_DATA : VERDICT_FILTERED;
}

/* Elsewhere, as on FUSE and network file systems, the count stays 0 whatever is fetched. */
static bool counts_storage(const char *fstype)
{
    return starts_with(fstype, "ext") || equals(fstype, "xfs") || equals(fstype, "tmpfs");
}

struct named_file *naming_write(struct trace *trace, const struct file_name *name)
{
    struct named_file *file = trace_name_file(trace, name->path.text, name->path.length);

    file->kept_in_doubt = name->kept_in_doubt;
    if (name->fstype[0])
        file->storage_is_counted = counts_storage(name->fstype);
    if (name->mount_length && !file->mount_written)
        trace_name_mount(trace, file, strndupa(name->kernel_path.text, name->mount_length),
                         name->fstype);
    return file;
}

static void mute(uint64_t id)
{
    __u64 *slot = &kernel.shared->muted[MUTE_SLOT(id)];

    if (LOAD(*slot) != id)
        STORE(*slot, id);
}

__attribute__((noinline)) static bool learn_file(struct process *process, uint64_t id,
                                                 uint64_t record_ns, struct known_file *known)
{
    uint32_t generation = LOAD(process->recording->filter.generation);
    struct file_name name;

    if (!find_open_file(process, id, record_ns, &name))
        return false;
    *known = (struct known_file){.id = id, .filter_generation = generation};
    if (naming_judge(process->recording, &name) == VERDICT_FILTERED)
        return true;
    /* Names are bounded by events, so a stalled output stops both. */
    if (trace_is_backed_up(process_trace(process))) {
        known->id = 0;
        return false;
    }
    known->file = naming_write(process->trace, &name);
    return true;
}

enum verdict naming_by_id(struct process *process, uint64_t id, uint64_t record_ns,
                          struct named_file **file)
{
    struct known_file *known = &process->file_cache[MUTE_SLOT(id) % FILE_CACHE_SIZE];

    if (id <= UNANNOUNCED)
        return id == NOT_A_FILE ? VERDICT_NO_FILE : VERDICT_UNKNOWN;
    if ((known->id != id ||
         known->filter_generation != LOAD(process->recording->filter.generation)) &&
        !learn_file(process, id, record_ns, known))
        return VERDICT_UNKNOWN;
    if (!known->file) {
        mute(id);
        return VERDICT_FILTERED;
    }
    *file = known->file;
    return VERDICT_DATA;
}

struct named_file *naming_for_event(struct process *process, uint64_t id, uint64_t start_ns,
                                    uint64_t end_ns)
{
    struct named_file *file = NULL;

    if (naming_by_id(process, id, end_ns, &file) == VERDICT_UNKNOWN)
        process_drop_event(process, start_ns, end_ns);
    return file;
}

enum verdict naming_by_target(struct process *process, const struct target_record *target,
                              const char *bytes, uint64_t record_ns, struct file_name *name)
{
    bool has_path = target->path.typed || target->path.from_cwd;

    if (!has_path && target->file_id == NOT_A_FILE)
        return VERDICT_NO_FILE;
    if (has_path)
        follow_typed(process, target->file_id, &target->path, bytes, record_ns, name);
    else if (!find_open_file(process, target->file_id, record_ns, name))
        return VERDICT_UNKNOWN;
    enum verdict verdict = naming_judge(process->recording, name);

    if (verdict == VERDICT_FILTERED && !has_path)
        mute(target->file_id);
    return verdict;
}
