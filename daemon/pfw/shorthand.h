/*
 * Plain calls, which are most of a busy trace. Each is noted in the trace's text as a few numbers,
 * and becomes a line only as that text is compressed, which any thread may do.
 */
#pragma once

#include "event.h"
#include "line.h"

#define FORM_VALUES 3

/* Text that one copy of a fixed size writes. */
struct phrase {
    char text[47];
    uint8_t length;
};

/* What the lines of one syscall have in common. */
struct call_form {
    struct phrase title, ret_key;
    const char *name, *syscall; /* as an event has them */
    uint8_t value_count;        /* those of a transfer end with its count */
    bool is_transfer, is_positional;
    struct {
        char text[ARG_KEY_ROOM - 1];
        uint8_t length;
    } keys[FORM_VALUES];
};

/* A call on an open file that has no flag, no text and no stack. */
struct plain_call {
    const struct call_form *form;
    uint32_t tid[VIEWS];
    uint16_t traits; /* enum event_trait */
    uint64_t start_ns, end_ns;
    int64_t ret; /* as the kernel gives it */
    uint64_t storage_bytes;
    int64_t values[FORM_VALUES]; /* 0 past the form's */
    int64_t offset;              /* of a transfer */
};

/* As it lies in the text. */
struct __attribute__((packed, may_alias)) shorthand {
    uint32_t to_next; /* in bytes. Only this says where they lie, so no line can pass for one */
    uint64_t id, start_ns, end_ns;
    int64_t offset;
    struct __attribute__((packed, may_alias)) call_gist {
        const struct call_form *form;
        uint32_t tid, traits;
        char file[HASH_DIGITS];
        int64_t ret;
        uint64_t storage_bytes;
        int64_t values[FORM_VALUES];
    } gist; /* what is often the same as in the call before */
};

/* `syscall` is NULL where it is the same as the name. False if they are too long. */
bool call_form_begin(struct call_form *form, const char *name, const char *syscall);
/* For the next of its values. The key is as ARG_KEY_OF gives it. False if it has no room. */
bool call_form_add(struct call_form *form, const char *key, size_t length);

static inline void shorthand_add(struct trace *trace, const struct plain_call *call, uint32_t tid,
                                 const struct named_file *file)
{
    struct shorthand *noted = (struct shorthand *)line_reserve(trace, 0);

    if (trace->shorthand_count++)
        ((struct shorthand *)(trace->text + trace->last_shorthand_at))->to_next =
            trace->size - trace->last_shorthand_at;
    else
        trace->first_shorthand_at = trace->size;
    trace->last_shorthand_at = trace->size;
    noted->id = trace->next_id++;
    noted->start_ns = call->start_ns;
    noted->end_ns = call->end_ns;
    noted->offset = call->offset;
    noted->gist.form = call->form;
    noted->gist.tid = trace->style->tids ? tid : 0;
    noted->gist.traits = call->traits;
    memcpy(noted->gist.file, file->digits, HASH_DIGITS);
    noted->gist.ret = call->ret;
    noted->gist.storage_bytes = call->storage_bytes;
    memcpy(noted->gist.values, call->values, sizeof(call->values));
    trace->size += sizeof(*noted);
    trace->latest_ns = call->end_ns > trace->latest_ns ? call->end_ns : trace->latest_ns;
}

/* A trace's text, and all that it takes to make lines of its shorthand. */
struct draft {
    const struct trace_style *style;
    struct stamp stamp;
    char *text;
    size_t size, shorthand_count, first_shorthand_at;
};

static inline struct draft draft_of(const struct trace *trace)
{
    return (struct draft){trace->style, trace->stamp,           trace->text,
                          trace->size,  trace->shorthand_count, trace->first_shorthand_at};
}

/* The lines lie in the draft's text, or else in `*memory`, which is the caller's to free. */
struct lines draft_write_out(const struct draft *draft, char **memory);
