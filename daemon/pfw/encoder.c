#include "encoder.h"

#include "line.h"

#define ARG_ROOM 64 /* what an arg may need beyond the program's bytes */
#define END_FIELDS_MAX 1024

static const struct {
    uint32_t flag;
    const char *key;
} flag_keys[] = {
    {EVENT_CLIPPED, "clipped"},
    {EVENT_TRUNCATED, "truncated"},
    {EVENT_UNFINISHED, "unfinished"},
    {EVENT_OFFSET_UNCERTAIN, "offset_uncertain"},
    {EVENT_RESULT_UNCERTAIN, "result_uncertain"},
    {EVENT_FILE_UNCERTAIN, "file_uncertain"},
    {EVENT_REFUSED, "refused"},
    {EVENT_FILTER_UNCERTAIN, "filter_uncertain"},
};

static char *put_text(char *out, const char *text)
{
    return put_json_text(out, text, strlen(text));
}

/* A key given twice would hide one of its values. */
static bool is_reserved(const char *key)
{
    return equals(key, "hhash") || equals(key, "level") || equals(key, "clipped") ||
           equals(key, "truncated") || equals(key, "unfinished");
}

static char *put_any_key(char *out, const char *key)
{
    out = PUT(out, ",\"");
    return PUT(put_text(is_reserved(key) ? PUT(out, "tag_") : out, key), "\":");
}

static char *put_arg(char *out, const struct arg *arg)
{
    out = arg->key_length ? (char *)memcpy(out, arg->key, ARG_KEY_ROOM) + arg->key_length
                          : put_any_key(out, arg->key);
    if (arg->type == ARG_INTEGER)
        return put_signed(out, arg->integer);
    if (arg->type == ARG_WORD)
        return PUT(stpcpy(PUT(out, "\""), arg->text), "\"");
    return arg->type == ARG_REAL ? put_double(out, arg->real) : put_string(out, arg->text);
}

static char *put_file(char *out, const struct named_file *file)
{
    return PUT(mempcpy(PUT(out, "\""), file->digits, HASH_DIGITS), "\"");
}

static char *put_title(char *out, const struct event *event)
{
    if (event->traits & EVENT_IS_PROGRAMS)
        return put_text(PUT(put_text(out, event->name), "\",\"cat\":\""), event->category);
    return stpcpy(PUT(stpcpy(out, event->name), "\",\"cat\":\""), event->category);
}

static size_t room_for(const struct event *event)
{
    return event->text_size * ESCAPE_GROWTH + event->arg_count * ARG_ROOM;
}

static char *put_stack(char *out, const struct event_stack *stack, uint64_t hash, unsigned view)
{
    if (!stack->text)
        out = put_number_arg(out, "stack_missing", 1);
    else
        out = put_hash_arg(out, "stack_hash", hash);
    if (stack->text && stack->is_cut)
        out = put_number_arg(out, "stack_cut", 1);
    if (stack->waits_for_gil)
        out = PUT(out, ",\"lock\":\"gil\"");
    return stack->gil_holder[view] ? put_number_arg(out, "gil_holder", stack->gil_holder[view])
                                   : out;
}

static void encode_span(struct trace *trace, const struct event *event,
                        const struct event_view *view)
{
    uint64_t program = view->program ? trace_name_string(trace, view->program) : 0;
    uint64_t stack =
        event->stack && event->stack->text ? trace_name_stack(trace, event->stack->text) : 0;
    struct line_times times = line_times_of(trace, view->start_ns, event->end_ns);
    char *out = line_begin(trace, room_for(event), times);

    out = line_begin_args(trace, put_title(out, event), view->tid);
    if (view->file)
        out = put_file(PUT(out, ",\"fhash\":"), view->file);
    if (event->via)
        out = put_arg(put_arg(out, &WORD_ARG("via", event->via)), &WORD_ARG("op", event->op));
    if (event->syscall)
        out = put_arg(out, &WORD_ARG("syscall", event->syscall));
    for (uint32_t i = 0; i < event->arg_count; i++)
        out = put_arg(out, &event->args[i]);
    if (view->peer)
        out = put_file(put_key(out, event->traits & EVENT_RENAMES ? "newpath_hash" : "peer_fhash"),
                       view->peer);
    if (program)
        out = put_hash_arg(out, "exec_hash", program);
    if (event->stack)
        out = put_stack(out, event->stack, stack, view->view);
    for (size_t i = 0; (view->flags & ~EVENT_LAST_CLOSE) && i < ARRAY_SIZE(flag_keys); i++)
        if (view->flags & flag_keys[i].flag)
            out = put_number_arg(out, flag_keys[i].key, 1);
    line_end(trace, out, times);
}

static void encode_counter(struct trace *trace, const struct event *event,
                           const struct event_view *view)
{
    char *out = line_begin_counter(trace, room_for(event), event->name, event->category, view->tid);

    for (uint32_t i = 0; i < event->arg_count; i++)
        out = put_arg(out, &event->args[i]);
    line_end_counter(trace, out, view->start_ns);
}

/* Takes over `value`. False if there is no room for it. */
static bool set_end_field(struct trace *trace, json_t **object, const char *key, json_t *value)
{
    AUTO_FREE char *valid_key = valid_utf8(key);

    if (!*object)
        *object = json_object();
    const json_t *earlier = json_object_get(*object, valid_key);

    if (json_object_size(*object) >= END_FIELDS_MAX && !earlier) {
        json_decref(value);
        return false;
    }
    trace->end_size += json_string_length(value) - json_string_length(earlier) +
                       (earlier ? 0 : strlen(valid_key) + ARG_ROOM);
    return json_object_set_new(*object, valid_key, value) == 0;
}

static bool set_app_metadata(struct trace *trace, const struct event *event)
{
    bool kept = true;

    for (const struct arg *arg = event->args; arg < event->args + event->arg_count; arg++)
        kept &= set_end_field(trace, &trace->app_metadata, arg->key,
                              arg->type == ARG_INTEGER ? json_integer(arg->integer)
                              : arg->type == ARG_REAL  ? json_real(arg->real)
                                                       : json_name(arg->text));
    return kept;
}

bool encode_event(struct trace *trace, const struct event *event, const struct event_view *view)
{
    bool truncated = view->flags & EVENT_TRUNCATED;

    switch (event->kind) {
    case EVENT_SPAN:
        encode_span(trace, event, view);
        return true;
    case EVENT_COUNTER:
        encode_counter(trace, event, view);
        return true;
    case EVENT_METADATA:
        trace_write_metadata(trace, event->name, event->category, truncated);
        return true;
    case EVENT_APP_METADATA:
        trace->end_truncated |= truncated;
        return set_app_metadata(trace, event);
    default:
        trace->end_truncated |= truncated;
        return set_end_field(trace, &trace->used, event->name, json_integer(1));
    }
}

void encode_notice(struct trace *trace, const char *name, uint32_t tid, uint64_t start_ns,
                   uint64_t end_ns, uint64_t count)
{
    struct event event = {.name = name,
                          .category = "dftracer",
                          .end_ns = end_ns,
                          .args = &INTEGER_ARG("count", count),
                          .arg_count = 1};

    encode_span(trace, &event, &(struct event_view){.tid = tid, .start_ns = start_ns});
    trace->wanted = true;
}

char *encode_arg(char *out, const struct arg *arg)
{
    return put_arg(out, arg);
}
