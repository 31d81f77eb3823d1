/* The mounts that a summary takes or leaves. */
#pragma once

#include "lib/base/basics.h"
#include "lib/protocol/message.h"

/* Each `mount` and `skip_mount` is a glob on the mount point or, with no slash, on the type. */
struct mount_choice {
    struct dft_message globs;
};

void mount_choice_init(struct mount_choice *choice, const struct dft_message *settings);
void mount_choice_destroy(struct mount_choice *choice);
/* The mount point is the head of the path. A length of 0 stands for one that is unknown. */
bool mount_choice_takes(const struct mount_choice *choice, const char *path, size_t length,
                        const char *fstype);
