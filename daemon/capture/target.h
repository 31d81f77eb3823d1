/* The file that an event is about, before any recording has given it a name. */
#pragma once

#include "files.h"

struct target {
    struct file *file; /* with a path, the folder that it starts at; NULL if there is none */
    bool is_unknown;   /* there is one, but its name never reached us */
    struct path_bytes path;
    const char *bytes; /* the path's */
};

static inline bool target_has_path(const struct target *target)
{
    return target->path.typed || target->path.from_cwd;
}

static inline bool target_exists(const struct target *target)
{
    return target->file || target->is_unknown || target_has_path(target);
}

static inline bool target_is_nameless(const struct target *target)
{
    return target->is_unknown && !target_has_path(target);
}

static inline size_t size_of_path(const struct path_bytes *path)
{
    return path->walked + path->typed;
}

/* A copy that outlasts its record. */
static inline struct target target_keep(const struct target *target, struct allowance *memory)
{
    struct target kept = *target;
    size_t size = size_of_path(&target->path);

    kept.bytes = size ? memcpy(allowance_take(memory, size), target->bytes, size) : NULL;
    file_hold(kept.file);
    return kept;
}

static inline void target_free(struct target *kept, struct allowance *memory)
{
    file_drop(&kept->file);
    if (kept->bytes)
        allowance_give_back(memory, (void *)kept->bytes, size_of_path(&kept->path));
    *kept = (struct target){};
}
