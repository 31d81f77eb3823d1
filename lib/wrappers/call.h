/* One wrapped call, from its start to its record. */
#ifndef DFT_WRAPPERS_CALL_H
#define DFT_WRAPPERS_CALL_H

#include "binding.h"
#include "reports.h"

#include <dftracer/constants.h>

#define TAG_ROOM 768

struct call {
    struct dft_event event;
    struct dftracer_tags *tags;
    bool is_outermost;
    int error_number; /* errno, as the program would have it by now */
    _Alignas(struct dftracer_tags) char tag_room[TAG_ROOM];
};

/* A wrapper calls this first: other libraries' constructors run before a preloaded one's. */
void wrappers_load(void);

/* Whether the thread is inside a wrapped call, as seen from that place on its stack. */
bool call_is_nested(const void *frame);

/* These four go in this order. The last two are only for a call that is recorded. */
void call_prepare(struct call *call, const char *name, const char *category,
                  enum dft_wrapped_form form);
/* With `is_recorded`, times it, and shows its tags so far to the daemon, should it never return. */
word call_run(struct call *call, bool is_recorded, any_function *function, const word *words);
void call_write(struct call *call);
/* Restores errno. */
void call_finish(struct call *call);

void call_clear_tags(struct call *call);
/* Adds tags that were made earlier. */
void call_add_tags(struct call *call, const void *bytes, size_t size);
/* Their place, or NULL. */
char *call_extend_tags(struct call *call, size_t size);

/* Unlike the setters of tags.h, these do not look for an earlier tag of that key. */
static inline __attribute__((always_inline)) void
add_tag(struct call *call, int type, const char *key, const void *value, size_t size, int use)
{
    size_t key_size = strlen(key) + 1, whole = 2 + key_size + size;
    struct dftracer_tags *tags = call->tags;
    char *at = tags->bytes + tags->size;

    if (tags->size + whole <= tags->capacity)
        tags->size += whole;
    else if (!(at = call_extend_tags(call, whole)))
        return;
    at[0] = type;
    at[1] = use;
    memcpy(mempcpy(at + 2, key, key_size), value, size);
}

static inline __attribute__((always_inline)) void add_number(struct call *call, const char *key,
                                                             int64_t value, int use)
{
    add_tag(call, DFTRACER_TAG_INT, key, &value, sizeof(value), use);
}

static inline __attribute__((always_inline)) void add_text(struct call *call, const char *key,
                                                           const char *text, int use)
{
    add_tag(call, DFTRACER_TAG_STRING, key, text, strlen(text) + 1, use);
}

static inline void add_result(struct call *call, int64_t result, bool has_failed)
{
    add_number(call, "ret", result, MT_IGNORE);
    if (has_failed)
        add_number(call, "failed", 1, MT_KEY);
}

/* From the working directory, as the kernel would take it now. The caller frees it; may be NULL. */
char *absolute_path(const char *path);

#endif
