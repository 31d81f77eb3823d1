/*
 * Which mount a path lies on. The kernel tells that of an open file; for a call by path, it follows
 * from the process's list of mounts. No file system is asked, so none can hang a shard.
 */
#pragma once

#include "lib/base/path.h"
#include "process.h"

/*
 * Returns the length of the mount point, or 0. If the path leads through a known symlink to another
 * mount, it is first rewritten. `fstype` holds until the shard next calls one of these functions.
 */
size_t mounts_find(struct process *process, uint32_t recording, struct path *path,
                   const char **fstype);
/* Learns where a symlink leads, from a file that was opened through it. */
void mounts_learn(struct process *process, uint32_t recording, const struct file_name *name);
void mounts_free(struct share *share);
