/* uthash, for tables whose keys are single 64-bit numbers. */
#pragma once

#include "basics.h"

#define HASH_FUNCTION(key, size, hash) \
    ((hash) = (unsigned)(*(const uint64_t *)(key)*0x9e3779b97f4a7c15ull >> 32))
#define uthash_malloc(size) must(malloc(size))

#include <uthash.h>
#include <utlist.h>

#define TABLE_FIND(table, key, found) \
    HASH_FIND(hh, table, &(uint64_t){key}, sizeof(uint64_t), found)
#define TABLE_ADD(table, field, item) HASH_ADD(hh, table, field, sizeof(uint64_t), item)

/* Empties the table, and frees each item. */
#define TABLE_FREE(table)                            \
    do {                                             \
        __typeof__(table) item = (table), following; \
        HASH_CLEAR(hh, table);                       \
        for (; item; item = following) {             \
            following = item->hh.next;               \
            free(item);                              \
        }                                            \
    } while (0)
