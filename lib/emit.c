#include "emit.h"

#include "blocks.h"

#define SMALL_RECORD 512

_Static_assert(sizeof(struct dftracer_probe_record) + 2 * (DFT_NAME_MAX + 1) + DFT_TAG_BYTES_MAX <=
                   DFTRACER_PROBE_MAX_SIZE,
               "the largest region fits a record");

/* What follows a record's head. */
struct body {
    struct dft_text name, category;
    size_t tag_bytes;
    bool truncated;
};

static size_t size_of(const struct body *body)
{
    return sizeof(struct dftracer_probe_record) + body->name.length + body->category.length + 2 +
           body->tag_bytes;
}

/* All but `version`, `size` and `sequence`. Returns where the category is. */
static inline char *fill(struct dftracer_probe_record *record, const struct dft_event *event,
                         const struct body *body)
{
    char *category = dft_put_text((char *)(record + 1), body->name);
    char *tags = dft_put_text(category, body->category);

    if (body->tag_bytes)
        memcpy(tags, event->tags->bytes, body->tag_bytes);
    record->kind = event->kind;
    record->flags = event->flags | (body->truncated ? DFTRACER_PROBE_TRUNCATED : 0);
    record->start_ns = event->start_ns;
    record->end_ns = event->end_ns;
    record->level = event->level;
    return category;
}

__attribute__((noinline)) static void send_to_probe(const struct dft_event *event, struct body body,
                                                    uint32_t listeners)
{
    _Alignas(struct dftracer_probe_record) char small[SMALL_RECORD];
    void *buffer = size_of(&body) <= sizeof(small) ? small : dft_block_take();

    if (!buffer) {
        buffer = small;
        body.name = dft_limit_text(body.name.bytes, SMALL_RECORD / 4, &body.truncated);
        body.category = dft_limit_text(body.category.bytes, SMALL_RECORD / 4, &body.truncated);
        body.tag_bytes = 0;
        body.truncated = true;
    }

    struct dftracer_probe_record *record = buffer;
    char *category = fill(record, event, &body);

    record->version = DFTRACER_PROBE_VERSION;
    record->size = size_of(&body);
    record->flags |= listeners & DFT_RING_IS_READ ? DFTRACER_PROBE_IN_RING : 0;
    dft_probe_fire(record, category, listeners);
    if (buffer != small)
        dft_block_return(buffer);
}

void dft_emit(const struct dft_event *event)
{
    if (!dft_recording())
        return;

    const struct dft_writer *writer = dft_announced_writer();
    uint32_t listeners = writer ? DFT_LOAD(writer->ring->listeners) : 0;
    size_t category_max = event->kind == DFTRACER_PROBE_METADATA ? DFT_VALUE_MAX : DFT_NAME_MAX;
    struct body body = {.tag_bytes = event->tags ? event->tags->size : 0,
                        .truncated = event->tags && event->tags->truncated};

    body.name = dft_limit_text(event->name, DFT_NAME_MAX, &body.truncated);
    body.category = dft_limit_text(event->category, category_max, &body.truncated);
    if (listeners & DFT_RING_IS_READ) {
        struct dftracer_probe_record *record =
            dft_ring_reserve(writer, size_of(&body), event->end_ns);

        if (record) {
            fill(record, event, &body);
            dft_ring_commit(record);
        }
    }
    if (dft_probe_is_heard(listeners))
        send_to_probe(event, body, listeners);
}

void dft_emit_metadata(const char *key, const char *value)
{
    if (!dft_recording())
        return;

    uint64_t now = dft_now_ns();
    dft_emit(&(struct dft_event){.kind = DFTRACER_PROBE_METADATA,
                                 .name = key,
                                 .category = value,
                                 .start_ns = now,
                                 .end_ns = now});
}
