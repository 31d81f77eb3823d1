/* What a recording calls a file, and whether it is data. */
#pragma once

#include "daemon/capture/target.h"
#include "lib/base/path.h"
#include "recording.h"

/* A name in the making. */
struct naming {
    struct file_name name; /* its paths are a file's, or the two below */
    const char *fstype;
    bool backtracks; /* it was spelt with a ".." that may have followed a symlink */
    struct path path, kernel_path;
};

enum verdict {
    VERDICT_FILTERED,
    VERDICT_DATA,
    VERDICT_IN_DOUBT, /* its name is lost, so it is kept */
};

/* The target has a file or a path. */
void naming_of_target(struct recording *recording, const struct target *target,
                      struct naming *naming);
/* For a file that `opened` led to. `plain` is what the kernel says of it. */
void naming_of_opened(struct recording *recording, const struct target *opened,
                      const struct file_name *plain, const char *fstype, struct naming *naming);
/* For the working directory that `entered` led to. */
void naming_of_entered(struct recording *recording, const struct target *entered,
                       const struct file_name *plain, struct naming *naming);

enum verdict naming_judge(struct recording *recording, const struct file_name *name,
                          const char *fstype);
