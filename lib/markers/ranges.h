/*
 * Pairs the beginnings and ends of ranges, and writes them as regions. Any thread or signal handler
 * may call these, and an end that has no beginning is ignored.
 */
#ifndef DFT_MARKERS_RANGES_H
#define DFT_MARKERS_RANGES_H

#include "lib/emit.h"

#define EXPORTED __attribute__((visibility("default")))

/* A text is cut one byte past the library's limit, so that the library sees that it was longer. */
#define TEXT_MAX (DFT_NAME_MAX + 1)

struct tag {
    const char *key; /* NULL for no tag */
    enum dftracer_tag_type type;
    bool is_amount; /* sums add it up, and do not group by it */
    union {
        int64_t integer;
        double real;
        const char *text;
    };
};

#define TEXT_TAG(name, value) ((struct tag){(name), DFTRACER_TAG_STRING, false, .text = (value)})
#define INTEGER_TAG(name, value) ((struct tag){(name), DFTRACER_TAG_INT, true, .integer = (value)})
#define REAL_TAG(name, value) ((struct tag){(name), DFTRACER_TAG_FLOAT, true, .real = (value)})

static inline struct tag unsigned_tag(const char *key, uint64_t value)
{
    return value > INT64_MAX ? REAL_TAG(key, value) : INTEGER_TAG(key, value);
}

/* All but the category is copied. */
struct label {
    const char *name; /* may be NULL */
    const char *category;
    struct tag tags[3];
};

void range_mark(const struct label *label);

/*
 * Each thread has a stack for each domain, which is any pointer but NULL. Both return the range's
 * depth there, from 0, or a negative number. `key` is only for range_tag.
 */
int range_push(const void *domain, const struct label *label, uint64_t key);
int range_pop(const void *domain);

/* These may overlap, and end on any thread. Of several with one key, the latest ends first. */
void range_start(uint64_t key, const struct label *label);
void range_end(uint64_t key);
void range_end_as_mark(uint64_t key);
bool range_is_open(uint64_t key);

/* Tags the range with that key, or with a key of 0 the one that this thread last pushed. */
void range_tag(const void *domain, uint64_t key, struct tag tag);

/* Never the same for two threads. */
uint64_t thread_serial(void);

/*
 * For the Python hooks, which write their ranges themselves: what this thread pushes or marks
 * while it is muted is paired as usual, but not written.
 */
EXPORTED void dftracer_markers_mute(int muted);

#endif
