#include "naming.h"

static bool leaves_at_once(const char *typed)
{
    while (starts_with(typed, "./"))
        typed += 1 + strspn(typed + 1, "/");
    return equals(typed, "..") || starts_with(typed, "../");
}

/* Whether `typed` stays below a data dir, if no ".." at its head leaves a symlink's target. */
static bool may_stay_in_data(struct filter *filter, const char *spelt, const char *typed)
{
    struct path folder;

    path_set(&folder, spelt);
    for (; leaves_at_once(typed); typed += strspn(typed, "/")) {
        path_follow(&folder, "..");
        typed = strstr(typed, "..") + 2;
    }
    path_follow(&folder, ".."); /* where a data dir itself leads is known */
    return filter_passes(filter, folder.text, NULL, NULL);
}

static bool follow(struct path *path, const struct target *target, const char *typed)
{
    return target->path.in_root ? path_follow_in_root(path, typed) : path_follow(path, typed);
}

/*
 * Builds the path that the program gave. Its folder keeps the name that it was opened or entered
 * by, unless it has since been renamed, or ".." leaves it, which does not undo a symlink.
 */
static void follow_typed(struct recording *recording, const struct target *target,
                         struct naming *naming)
{
    const struct path_bytes *how = &target->path;
    const char *typed = how->typed ? target->bytes + how->walked : "";
    const struct file_name *folder =
        target->file ? file_name_in(target->file, recording->serial) : NULL;
    struct file_name *name = &naming->name;

    path_from_components(&naming->path, target->bytes, how->walked, how->truncated);
    *name = (struct file_name){.path = naming->path.text, .recording = recording->serial};
    naming->fstype = "";
    /* The working directory goes by the kernel's path, as in getcwd, if that finds the data. */
    if ((!folder && !target->is_unknown) ||
        (how->from_cwd && filter_passes(&recording->filter, name->path, NULL, NULL))) {
        /* The walk is all there is to know. */
    } else if (!folder) {
        name->is_lost = true;
    } else if (equals(folder->kernel_path, name->path) &&
               (how->in_root || !leaves_at_once(typed))) {
        name->is_lost = folder->is_lost;
        name->kernel_path = naming->kernel_path.text;
        path_set(&naming->kernel_path, folder->kernel_path);
        follow(&naming->kernel_path, target, typed);
        path_set(&naming->path, folder->path);
    } else {
        name->is_lost =
            folder->is_lost || (!equals(folder->path, folder->kernel_path) &&
                                may_stay_in_data(&recording->filter, folder->path, typed));
    }
    naming->backtracks = follow(&naming->path, target, typed);
}

void naming_of_target(struct recording *recording, const struct target *target,
                      struct naming *naming)
{
    if (target_has_path(target)) {
        follow_typed(recording, target, naming);
        return;
    }
    naming->name = *file_name_in(target->file, recording->serial);
    naming->fstype = target->file->fstype;
    naming->backtracks = false;
}

/* Paths that are only a handle on some other file. */
static bool is_magic_link(const char *path)
{
    return starts_with(path, "/proc/") || starts_with(path, "/dev/fd/") ||
           starts_with(path, "/dev/std");
}

void naming_of_opened(struct recording *recording, const struct target *opened,
                      const struct file_name *plain, const char *fstype, struct naming *naming)
{
    struct file_name *name = &naming->name;

    follow_typed(recording, opened, naming);
    name->kernel_path = plain->kernel_path;
    name->mount_length = plain->mount_length;
    bool strays =
        naming->backtracks && !filter_equates(&recording->filter, name->path, name->kernel_path);

    name->spelt_as_data =
        strays && filter_passes(&recording->filter, name->path, name->kernel_path, fstype);
    /* Where the program's spelling would mislead. */
    if (strays || (is_magic_link(name->path) && !equals(fstype, "proc")) ||
        (starts_with(name->path, PATH_CUT) && !starts_with(name->kernel_path, PATH_CUT)))
        name->path = name->kernel_path;
}

void naming_of_entered(struct recording *recording, const struct target *entered,
                       const struct file_name *plain, struct naming *naming)
{
    struct file_name *name = &naming->name;

    if (!entered->file && !target_has_path(entered)) {
        *name = (struct file_name){.path = plain->path, .is_lost = true};
    } else {
        naming_of_target(recording, entered, naming);
        if (naming->backtracks) {
            name->is_lost |= filter_passes(&recording->filter, name->path, NULL, NULL);
            name->path = plain->path;
        }
    }
    name->recording = recording->serial;
    name->kernel_path = plain->kernel_path;
    name->mount_length = name->spelt_as_data = 0;
}

enum verdict naming_judge(struct recording *recording, const struct file_name *name,
                          const char *fstype)
{
    if (name->spelt_as_data ||
        filter_passes(&recording->filter, name->path, name->kernel_path, fstype))
        return VERDICT_DATA;
    return name->is_lost && filter_has_dirs(&recording->filter) ? VERDICT_IN_DOUBT
                                                                : VERDICT_FILTERED;
}
