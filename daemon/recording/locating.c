#include "locating.h"

#include "daemon/capture/mounts.h"

/* Returns whether it is data. */
static bool locate_target(struct member *member, const struct target *target, struct naming *naming,
                          struct location *location)
{
    struct recording *recording = member->recording;
    const struct file_name *name = &naming->name;

    naming_of_target(recording, target, naming);
    *location = location_of_name(name, naming->fstype);
    if (naming_judge(recording, name, naming->fstype) == VERDICT_FILTERED)
        return false;
    if (!name->mount_length) {
        if (name->kernel_path != naming->kernel_path.text)
            path_set(&naming->kernel_path, name->kernel_path ?: name->path);
        location->kernel_path = naming->kernel_path.text;
        location->mount_length = mounts_find(member->process, recording->serial,
                                             &naming->kernel_path, &location->fstype);
    } else if (name->path != name->kernel_path) {
        mounts_learn(member->process, recording->serial, name);
    }
    return mount_choice_takes(&recording->mount_choice, location->kernel_path,
                              location->mount_length, location->fstype);
}

int locate_event(struct member *member, const struct event *event, struct naming *naming,
                 struct location *location)
{
    const struct target *target = event->target;
    const struct target *renamed = event->traits & EVENT_RENAMES ? event->peer : NULL;

    *location = (struct location){.fstype = ""};
    if (!target)
        return mount_choice_takes(&member->recording->mount_choice, "", 0, "");
    if (target_is_nameless(target) || (renamed && target_is_nameless(renamed)))
        return -1;
    return (target_exists(target) && locate_target(member, target, naming, location)) ||
           (renamed && target_exists(renamed) && locate_target(member, renamed, naming, location));
}
