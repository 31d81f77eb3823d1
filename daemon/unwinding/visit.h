/* Opening what a process has in /proc, which may never return if the process is stuck. */
#pragma once

#include "bpf/stacks.h"
#include "lib/base/credentials.h"

#define GUEST_ID 65534 /* who unwinds the processes that are no plain user's */

/* Whose work is overdue, as deadline.h counts it. It must not count against their recordings. */
#define UNWINDING_FOR(uid) (~(uid_t)(uid))

enum visit_purpose { VISIT_MAPS, VISIT_MEMORY, VISIT_FILE };

struct visit {
    enum visit_purpose purpose;
    int proc;
    struct image_user user;
    uint64_t start, end; /* of the mapping whose file is wanted */
    /* What it brings. */
    int fd;
    char *maps;            /* the executable lines */
    uint64_t program_code; /* an address of the program's own code */
};

/*
 * Returns the visit made, or NULL with errno set: ETIMEDOUT if the process is stuck. Nothing of a
 * plain user's process is brought unless the kernel would let that user look into it.
 */
struct visit *visit_make(struct visit plan, uint64_t patience_ns);
void visit_free(struct visit **visit);

#define AUTO_VISIT CLEANUP(visit_free)

/* For a process that has no entry in the kernel's tables. */
int visit_find_user(int proc, struct image_user *user);
/* The supplementary groups, which the caller frees; or NULL unless the process is that user's. */
gid_t *visit_find_groups(int proc, uid_t uid, size_t *count);
