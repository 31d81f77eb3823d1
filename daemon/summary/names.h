/* Names that fit a summary, however JSON has to spell them. */
#pragma once

#include "lib/base/basics.h"

#define SPELLING_MAX 300 /* bytes of JSON */
#define SHORT_NAME_SIZE (SPELLING_MAX + 1)

bool name_fits(const char *name, size_t length);
/* One that does not fit loses its middle to "...". Returns the length. */
size_t name_shorten(char out[SHORT_NAME_SIZE], const char *name, size_t length);
/* The length of the folder that holds the path, but no less than that of its mount point. */
size_t name_parent_length(const char *path, size_t length, size_t mount_length);
