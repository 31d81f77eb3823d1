/* One gzip member at a time. gzip_isal.c and gzip_zlib.c each implement this. */
#pragma once

#include "lib/base/basics.h"

static inline size_t gzip_bound(size_t size)
{
    return size + size / 8 + 1024;
}

/* Returns the member's size. `out` has room for gzip_bound(size). */
size_t gzip_member(void *out, const void *text, size_t size);
/* Returns the size of the first member's text; 0 if it is broken, or does not fit. */
size_t gunzip_member(void *text, size_t capacity, const void *member, size_t size);
