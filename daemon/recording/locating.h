/* Which mount and folder a call counts under, and whether a recording takes it. */
#pragma once

#include "daemon/summary/summary.h"
#include "member.h"
#include "naming.h"

/*
 * Finds where the event's own file lies, with `naming` as room for its paths. Returns whether the
 * member's recording takes the event; -1 if that cannot be told, since a name was lost.
 */
int locate_event(struct member *member, const struct event *event, struct naming *naming,
                 struct location *location);

/* Whether the event is about one open file, and so lies wherever the last on that file did. */
static inline bool is_on_one_file(const struct event *event)
{
    return event->target && event->target->file && event->target->file->id != NOT_A_FILE &&
           !event->peer && !target_has_path(event->target);
}

static inline struct location location_of_name(const struct file_name *name, const char *fstype)
{
    return (struct location){name->path, name->kernel_path, name->mount_length, fstype};
}
