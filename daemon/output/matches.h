/*
 * Finds what repeats in a trace's lines, with hints from their writer. A search by gzip's own means
 * is half of the daemon's time. Each match is checked against the text, so a bad hint costs only
 * bytes.
 */
#pragma once

#include "lib/base/basics.h"

#define HINT_KINDS 1024
#define HINTED_SIZE_MAX (UINT32_MAX / HINT_KINDS)
#define HINTED_SLACK 512 /* bytes after the text, which are read and ignored */

/* What follows that place in the text is likely to be what followed the last hint of its kind. */
#define HINT(at, kind) ((uint32_t)(at)*HINT_KINDS + (kind) % HINT_KINDS)

struct lines {
    const char *text;
    size_t size;
    const uint32_t *hints; /* in the order of their places; NULL if there are none */
    size_t hint_count;
};

#define MATCH_MIN 3
#define DISTANCE_MAX 32768

/* A token has two bytes, their kind, and extra bits. A match's are its length less 3 and the symbol
 * of its distance. */
enum token_kind { TWO_LITERALS, ONE_LITERAL, MATCH, TOKEN_KINDS };

#define TOKEN(kind, first, second, extra) ((first) | (second) << 8 | (kind) << 16 | (extra) << 18)
#define EXTRA_OF(token) ((token) >> 18)
/* An item is one of the bytes, with the kind above it. */
#define ITEM(kind, byte) ((kind) << 8 | (byte))
#define FIRST_ITEM(token) (((token) >> 8 & 0x300) | ((token)&0xff))
#define SECOND_ITEM(token) ((token) >> 8 & 0x3ff)
#define ITEMS ITEM(TOKEN_KINDS, 0)

/* Deflate writes a length or a distance as a symbol and some extra bits. */
struct split {
    uint32_t symbol, extra, extra_count;
};

/* Each power of two has 2^`fine` symbols. */
static inline struct split split_number(uint32_t number, uint32_t fine)
{
    uint32_t shift = 31 - __builtin_clz(number | 1 << fine) - fine;

    return (struct split){(shift << fine) + (number >> shift), number & ((1 << shift) - 1), shift};
}

/* Returns how many tokens the lines became. `tokens` has room for their size and the slack. */
size_t find_matches(uint32_t *tokens, const struct lines *lines);
