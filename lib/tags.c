#include "tags.h"

#include "blocks.h"
#include "text.h"

_Static_assert(sizeof(struct dftracer_tags) + DFT_TAG_BYTES_MAX <= DFT_BLOCK_SIZE,
               "tags fit a block");

/* Stands for tags that there was no memory for. */
static struct dftracer_tags lost_tags = {.truncated = true};

static bool is_block(const struct dftracer_tags *tags)
{
    return tags->capacity == DFT_TAG_BYTES_MAX;
}

static void remove_tag(struct dftracer_tags *tags, struct dft_text key)
{
    char *end = tags->bytes + tags->size;

    for (char *tag = tags->bytes, *next; tag < end; tag = next) {
        size_t key_length = strlen(tag + 2);
        char *value = tag + 2 + key_length + 1;

        next = value + (tag[0] == DFTRACER_TAG_STRING ? strlen(value) + 1 : sizeof(int64_t));
        if (key_length == key.length && memcmp(tag + 2, key.bytes, key_length) == 0) {
            memmove(tag, next, end - next);
            tags->size -= next - tag;
            tags->count--;
            return;
        }
    }
}

/* Returns them unmoved if there is no memory. */
static struct dftracer_tags *move_to_block(struct dftracer_tags *tags)
{
    struct dftracer_tags *moved = dft_block_take();

    if (!moved)
        return tags;
    memcpy(moved, tags, sizeof(*tags) + tags->size);
    moved->capacity = DFT_TAG_BYTES_MAX;
    return moved;
}

struct dftracer_tags *dft_set_tag(struct dftracer_tags *tags, enum dftracer_tag_type type,
                                  const char *key_string, const void *value, int use)
{
    if (!tags && (tags = dft_block_take()))
        dft_tags_at(tags, sizeof(*tags) + DFT_TAG_BYTES_MAX);
    if (!tags || tags == &lost_tags)
        return &lost_tags;

    bool is_string = type == DFTRACER_TAG_STRING;
    struct dft_text key = dft_limit_text(key_string, DFT_NAME_MAX, &tags->truncated);
    struct dft_text text = is_string ? dft_limit_text(value, DFT_VALUE_MAX, &tags->truncated)
                                     : (struct dft_text){value, sizeof(int64_t)};
    size_t size = 2 + key.length + 1 + text.length + is_string;

    if (tags->key_bits & dft_key_bit(key.bytes, key.length))
        remove_tag(tags, key);
    tags->key_bits |= dft_key_bit(key.bytes, key.length);
    if (tags->size + size > tags->capacity && !is_block(tags))
        tags = move_to_block(tags);
    if (tags->count == DFT_TAG_COUNT_MAX || tags->size + size > tags->capacity) {
        tags->truncated = true;
        return tags;
    }
    char *at = tags->bytes + tags->size;
    *at++ = type;
    *at++ = use;
    at = dft_put_text(at, key);
    if (is_string)
        dft_put_text(at, text);
    else
        memcpy(at, text.bytes, text.length);
    tags->size += size;
    tags->count++;
    return tags;
}

static inline struct dftracer_tags *set_tag(struct dftracer_tags *tags, enum dftracer_tag_type type,
                                            const char *key, const void *value, int use)
{
    return tags && dft_add_short_tag(tags, NULL, type, key, value, use)
               ? tags
               : dft_set_tag(tags, type, key, value, use);
}

struct dftracer_tags *dft_tag_int(struct dftracer_tags *tags, const char *key, int64_t value,
                                  int use)
{
    return set_tag(tags, DFTRACER_TAG_INT, key, &value, use);
}

struct dftracer_tags *dft_tag_float(struct dftracer_tags *tags, const char *key, double value,
                                    int use)
{
    return set_tag(tags, DFTRACER_TAG_FLOAT, key, &value, use);
}

struct dftracer_tags *dft_tag_string(struct dftracer_tags *tags, const char *key, const char *value,
                                     int use)
{
    return set_tag(tags, DFTRACER_TAG_STRING, key, value, use);
}

void dft_tags_free(struct dftracer_tags *tags)
{
    if (tags && is_block(tags))
        dft_block_return(tags);
}
