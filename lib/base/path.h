/* Absolute, normalised paths, built without touching the file system. */
#pragma once

#include "basics.h"

#define PATH_CAPACITY 12288

/* A path that lost its head begins with this instead of a slash. */
#define PATH_CUT "..."

struct path {
    size_t length;
    char text[PATH_CAPACITY];
};

void path_set(struct path *path, const char *text);
/* From NUL-terminated components, leaf first. */
void path_from_components(struct path *path, const char *bytes, size_t size, bool truncated);
/* Goes where `typed` leads from `path`. Returns whether ".." undid any of its own components. */
bool path_follow(struct path *path, const char *typed);
/* The same, where `path` stands for the root, as with openat2's RESOLVE_IN_ROOT. */
bool path_follow_in_root(struct path *path, const char *typed);
/* By whole components. */
bool path_is_within(const char *path, const char *folder);
