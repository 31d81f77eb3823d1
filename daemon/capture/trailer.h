/* The bytes after a record's fixed part. Any failed step leaves `left` negative. */
#pragma once

#include "bpf/records.h"
#include "lib/base/basics.h"

struct trailer {
    const char *at;
    ssize_t left;
};

static inline struct trailer trailer_of(const void *record, size_t size, size_t fixed_size)
{
    return (struct trailer){(const char *)record + fixed_size, (ssize_t)size - (ssize_t)fixed_size};
}

static inline void trailer_skip(struct trailer *trailer, size_t size, bool ends_in_nul)
{
    if (trailer->left < 0 || (size_t)trailer->left < size ||
        (size && ends_in_nul && trailer->at[size - 1])) {
        trailer->left = -1;
        return;
    }
    trailer->at += size;
    trailer->left -= size;
}

static inline void trailer_skip_path(struct trailer *trailer, const struct path_bytes *path)
{
    trailer_skip(trailer, path->walked, true);
    trailer_skip(trailer, path->typed, true);
}
