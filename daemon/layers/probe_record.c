#include "probe_record.h"

#define TAG_SIZE_MIN 4 /* two types, and an empty key and string */

struct cursor {
    const char *at, *end;
};

static const char *take_string(struct cursor *cursor)
{
    const char *string = cursor->at, *end = memchr(string, '\0', cursor->end - string);

    if (end)
        cursor->at = end + 1;
    return end ? string : NULL;
}

static bool take_tag(struct cursor *cursor, struct arg *tag)
{
    if (cursor->end - cursor->at < 2)
        return false;
    unsigned type = (unsigned char)cursor->at[0], use = (unsigned char)cursor->at[1];

    cursor->at += 2;
    *tag = (struct arg){.key = take_string(cursor),
                        .use = use,
                        .type = type == DFTRACER_TAG_STRING ? ARG_TEXT
                                : type == DFTRACER_TAG_INT  ? ARG_INTEGER
                                                            : ARG_REAL};
    if (!tag->key)
        return false;
    if (type == DFTRACER_TAG_STRING)
        return (tag->text = take_string(cursor));
    if ((type != DFTRACER_TAG_INT && type != DFTRACER_TAG_FLOAT) || cursor->end - cursor->at < 8)
        return false;
    memcpy(&tag->integer, cursor->at, 8); /* or the real that lies there */
    cursor->at += 8;
    return true;
}

bool probe_event_read(struct probe_event *probe, const struct region_record *record, size_t size)
{
    struct dftracer_probe_record *head = &probe->head;
    struct event *event = &probe->event;

    probe->args = probe->few;
    if (record->size < sizeof(*head) || record->size > size - sizeof(*record))
        return false;
    struct cursor cursor = {(const char *)(record + 1) + sizeof(*head),
                            (const char *)(record + 1) + record->size};

    memcpy(head, record + 1, sizeof(*head));
    *event = (struct event){
        .traits = EVENT_IS_PROGRAMS,
        .tid = {record->header.tid[0], record->header.tid[1]},
        .start_ns = head->start_ns,
        .end_ns = head->end_ns,
        .text_size = record->size,
    };
    /* Past 2^62, a time would not fit the readers' integers. */
    if (head->version != DFTRACER_PROBE_VERSION || (head->start_ns | head->end_ns) >> 62 ||
        !(event->name = take_string(&cursor)) || !(event->category = take_string(&cursor)))
        return false;
    while (cursor.at < cursor.end) {
        if (event->arg_count + 1 == FEW_ARGS)
            probe->args =
                memcpy(must(calloc(FEW_ARGS + 1 + record->size / TAG_SIZE_MIN, sizeof(struct arg))),
                       probe->few, sizeof(probe->few));
        if (!take_tag(&cursor, &probe->args[++event->arg_count]))
            return false;
    }
    event->args = probe->args + 1;
    return true;
}

void probe_event_free(struct probe_event *probe)
{
    if (probe->args != probe->few)
        free(probe->args);
}
