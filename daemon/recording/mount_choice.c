#include "mount_choice.h"

#include <fnmatch.h>

void mount_choice_init(struct mount_choice *choice, const struct dft_message *settings)
{
    dft_message_foreach (glob, settings, "mount")
        dft_message_add(&choice->globs, "mount", glob);
    dft_message_foreach (glob, settings, "skip_mount")
        dft_message_add(&choice->globs, "skip_mount", glob);
}

void mount_choice_destroy(struct mount_choice *choice)
{
    dft_message_free(&choice->globs);
}

static bool lists(const struct mount_choice *choice, const char *key, const char *mount,
                  const char *fstype)
{
    dft_message_foreach (glob, &choice->globs, key)
        if (*mount && fnmatch(glob, *glob == '/' ? mount : fstype, FNM_NOESCAPE) == 0)
            return true;
    return false;
}

bool mount_choice_takes(const struct mount_choice *choice, const char *path, size_t length,
                        const char *fstype)
{
    if (!choice->globs.length)
        return true;
    const char *mount = strndupa(path, length);

    return (!dft_message_get(&choice->globs, "mount") || lists(choice, "mount", mount, fstype)) &&
           !lists(choice, "skip_mount", mount, fstype);
}
