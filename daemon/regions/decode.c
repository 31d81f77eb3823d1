#include "decode.h"

#include "daemon/track/stdio_calls.h"

#include <dftracer/probe.h>

#define END_FIELDS_MAX 1024
#define TAG_ROOM 48 /* what a tag may need beyond its own bytes, escaped */

struct cursor {
    const char *at, *end;
};

struct tag {
    enum dftracer_tag_type type;
    const char *key;
    const char *string;
    int64_t integer;
    double real;
};

struct probe_event {
    struct dftracer_probe_record head;
    const char *name, *category;
    struct cursor tags;
    size_t tag_count;
};

static const char *take_string(struct cursor *cursor)
{
    const char *string = cursor->at, *end = memchr(string, '\0', cursor->end - string);

    if (end)
        cursor->at = end + 1;
    return end ? string : NULL;
}

static bool take_tag(struct cursor *cursor, struct tag *tag)
{
    if (cursor->end - cursor->at < 2)
        return false;
    tag->type = (unsigned char)cursor->at[0];
    cursor->at += 2;
    if (!(tag->key = take_string(cursor)))
        return false;
    if (tag->type == DFTRACER_TAG_STRING)
        return (tag->string = take_string(cursor));
    if ((tag->type != DFTRACER_TAG_INT && tag->type != DFTRACER_TAG_FLOAT) ||
        cursor->end - cursor->at < 8)
        return false;
    memcpy(&tag->integer, cursor->at, 8);
    memcpy(&tag->real, cursor->at, 8);
    cursor->at += 8;
    return true;
}

static bool parse(const struct region_record *record, struct probe_event *event)
{
    struct cursor cursor = {(const char *)(record + 1), (const char *)(record + 1) + record->size};
    struct tag tag;

    if (record->size < sizeof(event->head))
        return false;
    memcpy(&event->head, cursor.at, sizeof(event->head));
    cursor.at += sizeof(event->head);
    if (event->head.version != DFTRACER_PROBE_VERSION || !(event->name = take_string(&cursor)) ||
        !(event->category = take_string(&cursor)))
        return false;
    event->tags = cursor;
    for (event->tag_count = 0; cursor.at < cursor.end; event->tag_count++)
        if (!take_tag(&cursor, &tag))
            return false;
    return true;
}

static char *put_text(char *out, const char *text)
{
    return put_json_text(out, text, strlen(text));
}

static char *put_tag(char *out, const struct tag *tag)
{
    const char *key = tag->key;

    out = PUT(out, ",\"");
    /* A key given twice would hide one of its values. */
    if (equals(key, "hhash") || equals(key, "level") || equals(key, "clipped") ||
        equals(key, "truncated") || equals(key, "unfinished"))
        out = PUT(out, "tag_");
    out = PUT(put_text(out, key), "\":");
    if (tag->type == DFTRACER_TAG_STRING)
        return put_string(out, tag->string);
    return tag->type == DFTRACER_TAG_INT ? put_signed(out, tag->integer)
                                         : put_double(out, tag->real);
}

static void write_region(struct process *process, struct trace *trace,
                         const struct region_record *record, struct probe_event *event)
{
    uint64_t start_ns = event->head.start_ns, end_ns = event->head.end_ns;
    bool clipped = start_ns < process->recording->start_ns;
    struct tag tag;

    if (clipped)
        start_ns = process->entry->start_ns;
    if (!process_admits(process, trace, start_ns, end_ns))
        return;
    char *out = trace_begin(trace, record->size * ESCAPE_GROWTH + event->tag_count * TAG_ROOM);

    out = put_text(PUT(put_text(out, event->name), "\",\"cat\":\""), event->category);
    out = trace_begin_args(trace, out, record->tid);
    if (event->head.level)
        out = put_unsigned(PUT(out, ",\"level\":"), event->head.level);
    while (take_tag(&event->tags, &tag))
        out = put_tag(out, &tag);
    if (clipped)
        out = PUT(out, ",\"clipped\":1");
    if (event->head.flags & DFTRACER_PROBE_TRUNCATED)
        out = PUT(out, ",\"truncated\":1");
    if (event->head.flags & DFTRACER_PROBE_UNFINISHED)
        out = PUT(out, ",\"unfinished\":1");
    trace_end(trace, out, start_ns, end_ns);
    process_count(process, trace, NULL, &(struct activity){.events = 1});
}

/* It goes with the I/O, whatever log the regions have. */
static void write_stdio_call(struct process *process, const struct region_record *record,
                             struct probe_event *event)
{
    uint64_t start_ns = event->head.start_ns, end_ns = event->head.end_ns;
    struct named_file *file = stdio_file_of(process, record, start_ns);
    struct trace *trace = process->trace;
    struct tag tag;

    if (!file || !process_admits(process, trace, start_ns, end_ns))
        return;
    char *out = trace_begin(trace, record->size * ESCAPE_GROWTH + event->tag_count * TAG_ROOM);

    out =
        trace_begin_args(trace, PUT(put_text(out, event->name), "\",\"cat\":\"STDIO"), record->tid);
    out = put_file_doubt(put_hash_arg(out, "fhash", file->hash), file);
    while (take_tag(&event->tags, &tag))
        out = put_tag(out, &tag);
    trace_end(trace, out, start_ns, end_ns);
    process_count(process, trace, file,
                  &(struct activity){.events = 1,
                                     .stdio_calls = 1,
                                     .stdio_ns = end_ns > start_ns ? end_ns - start_ns : 0});
    trace->wanted = true;
}

/* Takes over `value`. False if there is no room for it. */
static bool set_end_field(json_t **object, const char *key, json_t *value)
{
    AUTO_FREE char *valid_key = valid_utf8(key);

    if (!*object)
        *object = json_object();
    if (json_object_size(*object) >= END_FIELDS_MAX && !json_object_get(*object, valid_key)) {
        json_decref(value);
        return false;
    }
    return json_object_set_new(*object, valid_key, value) == 0;
}

static bool set_app_metadata(struct trace *trace, struct probe_event *event)
{
    bool kept = true;
    struct tag tag;

    while (take_tag(&event->tags, &tag))
        kept &= set_end_field(&trace->app_metadata, tag.key,
                              tag.type == DFTRACER_TAG_STRING ? json_name(tag.string)
                              : tag.type == DFTRACER_TAG_INT  ? json_integer(tag.integer)
                                                              : json_real(tag.real));
    return kept;
}

static bool write_event(struct process *process, const struct region_record *record,
                        struct probe_event *event)
{
    /* Past this a time would not fit the readers' integers. */
    if ((event->head.start_ns | event->head.end_ns) >> 62)
        return false;
    if (event->head.kind == DFTRACER_PROBE_STDIO) {
        write_stdio_call(process, record, event);
        return true;
    }
    struct trace *trace = process->region_trace ?: process_trace(process);
    uint64_t now = event->head.kind == DFTRACER_PROBE_REGION ? 0 : now_ns();
    bool truncated = event->head.flags & DFTRACER_PROBE_TRUNCATED;

    trace->wanted |= event->head.kind != DFTRACER_PROBE_MARK_USED; /* INIT alone does that */
    process_settle_app(process);
    switch (event->head.kind) {
    case DFTRACER_PROBE_REGION:
        write_region(process, trace, record, event);
        return true;
    case DFTRACER_PROBE_METADATA:
        if (process_admits(process, trace, now, now))
            trace_write_metadata(trace, event->name, event->category, truncated);
        return true;
    case DFTRACER_PROBE_APP_METADATA:
        trace->end_truncated |= truncated;
        return set_app_metadata(trace, event);
    case DFTRACER_PROBE_MARK_USED:
        trace->end_truncated |= truncated;
        return set_end_field(&trace->used, event->name, json_integer(1));
    default:
        return false;
    }
}

void regions_handle(struct process *process, const struct region_record *record)
{
    struct probe_event event;

    if (!parse(record, &event) || !write_event(process, record, &event))
        process_drop_event(process, now_ns(), now_ns());
}
