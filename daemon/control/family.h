/* The processes of a job as they are now: one and its descendants, or those of a cgroup. */
#pragma once

#include "lib/base/proc.h"

#define FAMILY_MAX 4096

struct family {
    pid_t asker; /* is left out, as are the daemon and its children */
    size_t count;
    bool is_cut; /* there are more than FAMILY_MAX */
    int procs[FAMILY_MAX];
};

/* Parents come before their children. */
void family_add_tree(struct family *family, int proc);
/* -EXDEV if a mount hides some. */
int family_add_cgroup(struct family *family, int cgroup);
void family_close(struct family *family);
