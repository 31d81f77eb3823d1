/* Entering files in their owner's table, with a name for each recording that saw them opened. */
#pragma once

#include "daemon/capture/process.h"
#include "lib/base/path.h"

/* Of the head of a walked path, for a file that lies so deep in its mount; 0 if the path is cut. */
size_t mount_point_length(const struct path *path, uint32_t depth_in_mount);

/* Returns -EAGAIN as process_find_file does. */
int announce_file(struct process *process, const struct file_record *record);
/* For a file that the kernel announced without the path that it was opened by. */
void announce_opened_path(struct process *process, uint8_t audience, const struct file *file,
                          const struct target *opened);
/* After a chdir to `entered`. `bytes` is the walk of where it led. */
void announce_folder(struct process *process, uint8_t audience, const struct target *entered,
                     const struct target_record *folder, const char *bytes);
