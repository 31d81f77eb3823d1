/*
 * Pointers by 64-bit numbers, for large tables that most calls on a new file go through. A search
 * costs one miss of the cache, where uthash's chains cost several.
 */
#pragma once

#include "basics.h"

/* Zeroes are an empty one. */
struct number_map {
    struct number_slot {
        uint64_t key;
        void *value; /* NULL if it is free */
    } * slots;
    size_t capacity, count; /* the first is a power of two, and at least twice the second */
};

/* In no order. The map must not change meanwhile. */
#define foreach_in_map(item, map)                            \
    for (size_t slot_ = 0; slot_ < (map)->capacity; slot_++) \
        if (((item) = (map)->slots[slot_].value))

void *number_map_find(const struct number_map *map, uint64_t key);
/* For a key that will soon be looked for. */
void number_map_prefetch(const struct number_map *map, uint64_t key);
/* The value is not NULL. Returns the one that it replaces, or NULL. */
void *number_map_put(struct number_map *map, uint64_t key, void *value);
void number_map_remove(struct number_map *map, uint64_t key);
/* The values are the caller's to free. */
void number_map_clear(struct number_map *map);
