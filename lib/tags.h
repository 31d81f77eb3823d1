/* The tags of one event, as they lie in its record. NULL is none. */
#ifndef DFT_TAGS_H
#define DFT_TAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Past these, a tag is left out, and the event is marked truncated. */
#define DFT_TAG_COUNT_MAX 256
#define DFT_TAG_BYTES_MAX 49152

struct dftracer_tags {
    uint32_t size, capacity;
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
void dft_tags_free(struct dftracer_tags *tags);

#endif
