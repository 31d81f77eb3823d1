/* Lines as a gzip member. Those with hints become one block of our own matches; see RFC 1951. */
#pragma once

#include "matches.h"

/* Returns it for the caller to free. */
char *deflate_lines(const struct lines *lines, size_t *size);
