/* The tags of one event, as they lie in its record. NULL is none. */
#ifndef DFT_TAGS_H
#define DFT_TAGS_H

#include <dftracer/probe.h>

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Past these, a tag is left out, and the event is marked truncated. */
#define DFT_TAG_COUNT_MAX 256
#define DFT_TAG_BYTES_MAX 49152

struct dftracer_tags {
    uint32_t size, capacity;
    uint32_t key_bits; /* each key sets one, so a new key mostly needs no search */
    uint16_t count;
    bool truncated;
    char bytes[];
};

/* No tags yet, in the caller's memory. They move to a block if they outgrow it. */
static inline struct dftracer_tags *dft_tags_at(void *memory, size_t size)
{
    struct dftracer_tags *tags = memory;

    *tags = (struct dftracer_tags){.capacity = size - sizeof(*tags)};
    return tags;
}

#define DFT_LOCAL_TAGS(name)                              \
    _Alignas(struct dftracer_tags) char name##_room[512]; \
    struct dftracer_tags *name = dft_tags_at(name##_room, sizeof(name##_room))

/*
 * Each setter copies its arguments, replaces an earlier tag of that key, and returns the set. `use`
 * is a MetadataType.
 */
struct dftracer_tags *dft_tag_int(struct dftracer_tags *tags, const char *key, int64_t value,
                                  int use);
struct dftracer_tags *dft_tag_float(struct dftracer_tags *tags, const char *key, double value,
                                    int use);
struct dftracer_tags *dft_tag_string(struct dftracer_tags *tags, const char *key, const char *value,
                                     int use);
/* `value` points to the number, or is the string. */
struct dftracer_tags *dft_set_tag(struct dftracer_tags *tags, enum dftracer_tag_type type,
                                  const char *key, const void *value, int use);
void dft_tags_free(struct dftracer_tags *tags);

#define DFT_SHORT_TEXT 16
#define DFT_SHORT_TAG (2 + 2 * DFT_SHORT_TEXT)

/* Python's four standard tags all differ in this. */
static inline uint32_t dft_key_bit(const char *key, size_t length)
{
    return 1u << (length ? length + 3 * (uint8_t)key[0] + 2 * (uint8_t)key[length - 1] : 0) % 32;
}

/* Returns its size, or 0 if it is not short. libc's calls would cost more than this. */
__attribute__((always_inline)) static inline size_t dft_put_short_text(char *at, char *twin,
                                                                       const char *string)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < DFT_SHORT_TEXT; i++)
        if (!(at[i] = twin[i] = string[i]))
            return i + 1;
    return 0;
}

/*
 * The quick way for a tag that is short and new, as most are; false for any other. Its bytes also
 * go to `twin`, which has room for DFT_SHORT_TAG, or is NULL.
 */
__attribute__((always_inline)) static inline bool
dft_add_short_tag(struct dftracer_tags *tags, char *twin, enum dftracer_tag_type type,
                  const char *key, const void *value, int use)
{
    char *tag = tags->bytes + tags->size;

    if (!key || !value || tags->size + DFT_SHORT_TAG > tags->capacity ||
        tags->count == DFT_TAG_COUNT_MAX)
        return false;
    twin = twin ?: tag;

    size_t key_size = dft_put_short_text(tag + 2, twin + 2, key), value_size = sizeof(int64_t);
    size_t value_at = 2 + key_size;
    if (!key_size)
        return false;
    if (type == DFTRACER_TAG_STRING) {
        value_size = dft_put_short_text(tag + value_at, twin + value_at, value);
    } else {
        memcpy(tag + value_at, value, value_size);
        memcpy(twin + value_at, value, value_size);
    }

    uint32_t bit = dft_key_bit(key, key_size - 1);
    if (!value_size || tags->key_bits & bit)
        return false;
    tag[0] = twin[0] = type;
    tag[1] = twin[1] = use;
    tags->key_bits |= bit;
    tags->size += value_at + value_size;
    tags->count++;
    return true;
}

#endif
