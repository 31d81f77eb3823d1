#include "number_map.h"

#define FIRST_CAPACITY 16

/* Four keys in a row get slots in a row, which is about one line of the cache. */
static size_t home_of(const struct number_map *map, uint64_t key)
{
    uint64_t mixed = key / 4 * 0x9e3779b97f4a7c15ull;

    return ((mixed ^ mixed >> 32) * 4 + key % 4) & (map->capacity - 1);
}

/* The key's slot, or the free one that it would get. */
static struct number_slot *slot_of(const struct number_map *map, uint64_t key)
{
    size_t at = home_of(map, key);

    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

void *number_map_find(const struct number_map *map, uint64_t key)
{
    return map->count ? slot_of(map, key)->value : NULL;
}

void number_map_prefetch(const struct number_map *map, uint64_t key)
{
    if (map->count)
        __builtin_prefetch(&map->slots[home_of(map, key)]);
}

static void grow(struct number_map *map)
{
    struct number_map old = *map;

    map->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    map->slots = must(calloc(map->capacity, sizeof(*map->slots)));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *slot_of(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void *number_map_put(struct number_map *map, uint64_t key, void *value)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    struct number_slot *slot = slot_of(map, key);
    void *replaced = slot->value;

    *slot = (struct number_slot){key, value};
    map->count += !replaced;
    return replaced;
}

/* Those behind it move up, so that no search ends at the hole. */
void number_map_remove(struct number_map *map, uint64_t key)
{
    struct number_slot *slots = map->slots, *slot = map->count ? slot_of(map, key) : NULL;

    if (!slot || !slot->value)
        return;
    size_t mask = map->capacity - 1, hole = slot - slots;

    for (size_t at = (hole + 1) & mask; slots[at].value; at = (at + 1) & mask) {
        if (((at - home_of(map, slots[at].key)) & mask) >= ((at - hole) & mask)) {
            slots[hole] = slots[at];
            hole = at;
        }
    }
    slots[hole].value = NULL;
    map->count--;
}

void number_map_clear(struct number_map *map)
{
    free(map->slots);
    *map = (struct number_map){};
}
