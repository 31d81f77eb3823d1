/* A folder of trace files, and the names in it. No file is ever overwritten. */
#pragma once

#include "lib/base/basics.h"

#include <limits.h>

#define CANNOT_WRITE_IN_FOLDER \
    "cannot write traces in %s: %s; choose another output with -o or DFTRACER_LOG_FILE"

struct folder {
    int fd;
    char *path;  /* absolute, for messages */
    char *typed; /* for opening; it ends in a slash */
    char *base;
    const char *extension;
};

static inline bool is_lack_of_room(int error)
{
    return error == ENOSPC || error == EDQUOT;
}

/* One that no reader takes for a trace. */
static inline char *folder_draft_name(void)
{
    return format_string(".dftracer-%d-%lu", getpid(), now_ns());
}

/* Makes `typed`, if need be, and opens it. */
int folder_open(struct folder *folder);

/* BASE-STEM.SUFFIX.pfw.gz. `stem` is APP-PID, or empty for exactly the named file. */
void folder_compose(const struct folder *folder, const char *stem, unsigned suffix,
                    char name[NAME_MAX + 1]);
char *folder_path_of(const struct folder *folder, const char *name);

/* Returns a new file's descriptor, and raises `suffix` until the name is free. */
int folder_create(const struct folder *folder, const char *stem, unsigned *suffix);
/* Gives the file `draft` its name, all at once, and raises `suffix` likewise. */
int folder_publish(const struct folder *folder, const char *draft, const char *stem,
                   unsigned *suffix);
/* Frees the exact name, if an earlier file has it. */
void folder_rename_aside(const struct folder *folder);
